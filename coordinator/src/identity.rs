//! A farm's certificates and address, and the making of a new farm.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use jtfarm_model::{Role, Token};
use jtfarm_proto::{Join, SERVER_NAME};
use jtfarm_store::{Retention, Store, StoreError, repair_command, write_durably};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use uuid::Uuid;

use crate::CoordinatorError;

/// The files that `init` writes. The store keeps a copy of each, by which damage to them shows.
pub(crate) const FILES: [&str; 5] = ["address", "ca.der", "ca.pem", "server.pem", "server.key"];

pub struct Identity {
    /// `HOST:PORT`, as others reach the coordinator.
    pub address: String,
    authority: Vec<u8>,
    pub(crate) server: tonic::transport::Identity,
}

impl Identity {
    pub fn read(directory: &Path) -> Result<Self, CoordinatorError> {
        let read = |name: &str| {
            let unready = |cause| {
                let remedy = match is_shared(directory) && Store::exists(directory) {
                    true => format!("`{}` writes it anew", repair_command(directory)),
                    false => "make a farm with `jtfarm init`".to_owned(),
                };
                format!("cannot read {name} in {}: {cause}; {remedy}", directory.display())
            };
            fs::read(directory.join(name)).map_err(|cause| CoordinatorError::Setup(unready(cause)))
        };
        Ok(Self {
            address: String::from_utf8_lossy(&read("address")?).trim().to_owned(),
            authority: read("ca.der")?,
            server: tonic::transport::Identity::from_pem(read("server.pem")?, read("server.key")?),
        })
    }

    pub(crate) fn create_token(&self, store: &Store, name: &str, role: Role) -> Result<Join, StoreError> {
        if name.is_empty()
            || name.len() > 64
            || !name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.@".contains(it))
        {
            return Err(StoreError::Refused("a token's name is 1 to 64 letters, digits and -_.@".to_owned()));
        }
        let secret = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        store.add_token(
            &Token { name: name.to_owned(), role, created: SystemTime::now(), revoked: false },
            &secret,
        )?;
        Ok(Join { address: self.address.clone(), role, token: secret, authority: self.authority.clone() })
    }

    /// Makes a token of each role, and writes it to `ROLE.join`.
    pub(crate) fn write_joins(&self, directory: &Path, store: &Store) -> Result<Vec<PathBuf>, StoreError> {
        let write = |role: Role| {
            let (join, path) =
                (self.create_token(store, &role.to_string(), role)?, directory.join(format!("{role}.join")));
            write_file(&path, format!("{join}\n").as_bytes()).map(|()| path)
        };
        [Role::Operator, Role::Worker, Role::Viewer].into_iter().map(write).collect()
    }
}

pub(crate) fn is_shared(directory: &Path) -> bool {
    FILES.iter().any(|name| directory.join(name).exists())
}

pub(crate) fn write_file(path: &Path, content: &[u8]) -> Result<(), StoreError> {
    write_durably(path, |file| Ok(file.write_all(content)?))
}

/// The files that differ from the store's copies, each with what it should hold.
pub(crate) fn changed_files(directory: &Path, store: &Store) -> Result<Vec<(PathBuf, Vec<u8>)>, StoreError> {
    let mut changed = Vec::new();
    for name in FILES {
        let path = directory.join(name);
        // The coordinator does not need `ca.pem`, so it may have been moved to a client.
        let is_changed = |copy: &Vec<u8>| fs::read(&path).map_or(name != "ca.pem", |found| found != *copy);
        changed.extend(store.file_copy(name)?.filter(is_changed).map(|copy| (path, copy)));
    }
    Ok(changed)
}

/// Refuses a farm whose files have changed, and copies those that the store has not seen.
pub(crate) fn check_files(directory: &Path, store: &Store) -> Result<(), CoordinatorError> {
    if let Some((path, _)) = changed_files(directory, store)?.first() {
        let moving = if path.ends_with("address") { ", or moves the farm with --address" } else { "" };
        return Err(CoordinatorError::Setup(format!(
            "the farm is damaged: {} has changed; `{}` writes it anew{moving}",
            path.display(),
            repair_command(directory)
        )));
    }
    for name in FILES {
        if directory.join(name).exists() && store.file_copy(name)?.is_none() {
            store.keep_file_copy(name, fs::read(directory.join(name))?)?;
        }
    }
    Ok(())
}

/// Changes the store's copy, from which the file is then repaired.
pub(crate) fn change_address(directory: &Path, store: &Store, address: &str) -> Result<(), CoordinatorError> {
    if !is_shared(directory) {
        return Err(CoordinatorError::Setup("a local farm has no address".to_owned()));
    }
    host_of(address)?;
    Ok(store.keep_file_copy("address", format!("{address}\n").into_bytes())?)
}

fn host_of(address: &str) -> Result<&str, CoordinatorError> {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(host),
        _ => Err(CoordinatorError::Setup(format!("`{address}` is no address; write it as HOST:PORT"))),
    }
}

/// It may exist, if it is empty.
pub(crate) fn make_private_directory(directory: &Path) -> Result<(), CoordinatorError> {
    if directory
        .read_dir()
        .is_ok_and(|mut entries| entries.any(|entry| entry.is_ok_and(|it| it.file_name() != "lost+found")))
    {
        return Err(CoordinatorError::Setup(format!(
            "{} is not empty; name a new directory",
            directory.display()
        )));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    fs::set_permissions(directory, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(())
}

/// Makes a farm in `directory`, with one token of each role in `ROLE.join`.
pub fn init(directory: &Path, address: &str) -> Result<(), CoordinatorError> {
    let host = host_of(address)?;
    make_private_directory(directory)?;

    // The CA's key is not kept, so no second certificate can ever pass for this farm's.
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "jtfarm CA");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let mut server =
        CertificateParams::new([SERVER_NAME, "localhost", host.trim_matches(['[', ']'])].map(String::from))?;
    server.distinguished_name.push(DnType::CommonName, SERVER_NAME);
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;

    let write = |name: &str, content: &[u8]| write_file(&directory.join(name), content);
    write("server.pem", server.signed_by(&key, &authority)?.pem().as_bytes())?;
    write("server.key", key.serialize_pem().as_bytes())?;
    write("ca.pem", authority.pem().as_bytes())?;
    write("ca.der", authority.der())?;
    write("address", format!("{address}\n").as_bytes())?;

    let (identity, store) = (Identity::read(directory)?, Store::open(directory, Retention::default())?);
    check_files(directory, &store)?;
    identity.write_joins(directory, &store)?;
    Ok(())
}
