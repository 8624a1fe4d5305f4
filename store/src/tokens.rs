//! Tokens, kept only as hashes.
//!
//! Each change is written to a file of its own before it is committed. Results that go back to an automatic
//! backup are brought up to that file, so that no token comes back to life and none is lost.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use jtfarm_model::{Digest, Token};
use prost::Message;

use crate::database::{Database, Writes};
use crate::rows::{FromRow, HashedToken, ToRow, TokenFile};
use crate::tables::TOKENS;
use crate::{Result, StoreError, checked_file, lock};

pub struct Tokens {
    database: Arc<Database>,
    file: PathBuf,
    changing: Mutex<()>,
}

/// A secret has too much entropy to be guessed from a plain hash.
fn hash(secret: &str) -> Digest {
    Digest::of(secret.as_bytes())
}

/// `None` if the file is missing or damaged.
pub fn read_file(path: &Path) -> Result<Option<Vec<(Digest, Token)>>> {
    let content = match checked_file::read(path) {
        Err(StoreError::Damaged(why)) => {
            tracing::warn!("{} is damaged ({why}), and is written anew from the results", path.display());
            None
        }
        content => content?,
    };
    let token = |row: HashedToken| Ok((Digest::from_row(row.hash)?, Token::from_row(row.token)?));
    content
        .map(|content| TokenFile::decode(&content[..])?.tokens.into_iter().map(token).collect())
        .transpose()
}

pub fn revoke_all(database: &Database) -> Result<()> {
    let mut writes = Writes::default();
    for row in database.scan(TOKENS.all()) {
        let (hash, token) = row?;
        writes.put(TOKENS.at(hash), &Token { revoked: true, ..token });
    }
    database.apply(writes)
}

impl Tokens {
    pub fn open(database: Arc<Database>, file: PathBuf) -> Result<Self> {
        let (filed, mut writes) = (read_file(&file)?, Writes::default());
        for (hash, token) in filed.iter().flatten() {
            if database.get(&TOKENS.at(*hash))?.is_none_or(|stored| token.revoked && !stored.revoked) {
                writes.put(TOKENS.at(*hash), token);
            }
        }
        database.commit(writes)?;
        let tokens = Self { database, file, changing: Mutex::new(()) };
        let stored = tokens.by_hash()?;
        if filed.as_ref() != Some(&stored) {
            tokens.write_file(stored)?;
        }
        Ok(tokens)
    }

    fn by_hash(&self) -> Result<Vec<(Digest, Token)>> {
        self.database.scan(TOKENS.all()).collect()
    }

    fn write_file(&self, tokens: Vec<(Digest, Token)>) -> Result<()> {
        let rows =
            tokens.iter().map(|(hash, token)| HashedToken { hash: hash.to_row(), token: token.to_row() });
        let tokens = rows.sorted_by(|a, b| a.hash.cmp(&b.hash)).collect();
        checked_file::write(&self.file, &TokenFile { tokens }.encode_to_vec())
    }

    fn put(&self, hash: Digest, token: Token) -> Result<()> {
        let writes = Writes::of(TOKENS.at(hash), &token);
        let others = self.by_hash()?.into_iter().filter(|(other, _)| *other != hash);
        self.write_file(others.chain([(hash, token)]).collect())?;
        self.database.commit(writes)
    }

    fn in_use(&self, name: &str) -> Result<Option<(Digest, Token)>> {
        Ok(self.by_hash()?.into_iter().find(|(_, token)| token.name == name && !token.revoked))
    }

    pub fn add(&self, token: &Token, secret: &str) -> Result<()> {
        let _changing = lock(&self.changing);
        if self.in_use(&token.name)?.is_some() {
            return Err(StoreError::Refused(format!(
                "there is a token `{}` already; revoke it or choose another name",
                token.name
            )));
        }
        self.put(hash(secret), token.clone())
    }

    pub fn find(&self, secret: &str) -> Result<Option<Token>> {
        Ok(self.database.get(&TOKENS.at(hash(secret)))?.filter(|token| !token.revoked))
    }

    pub fn all(&self) -> Result<Vec<Token>> {
        Ok(self.by_hash()?.into_iter().map(|(_, token)| token).sorted_by_key(|token| token.created).collect())
    }

    pub fn revoke(&self, name: &str) -> Result<()> {
        let _changing = lock(&self.changing);
        let (hash, token) =
            self.in_use(name)?.ok_or_else(|| StoreError::NotFound(format!("token `{name}` in use")))?;
        self.put(hash, Token { revoked: true, ..token })
    }
}
