//! Managing workers, rules, tokens and backups.

use jtfarm_model::{Role, Rule};
use jtfarm_proto::v1::farm_server::Farm;
use jtfarm_proto::{Wire, from_wire, v1};
use tonic::{Request, Response, Status};

use super::{Parts, Reply, worker_refused};
use crate::Coordinator;
use crate::access::Caller;
use crate::damage::find_damage;
use crate::dispatcher::FarmState;

#[tonic::async_trait]
impl Farm for Coordinator {
    async fn identify(&self, request: Request<()>) -> Reply<v1::Token> {
        Ok(Response::new(Caller::admit(request, &[Role::Viewer, Role::Worker])?.0.token.into_wire()))
    }

    async fn list_workers(&self, request: Request<()>) -> Reply<v1::WorkerList> {
        Caller::admit(request, &[Role::Viewer])?;
        Ok(Response::new(v1::WorkerList { workers: self.workers().await?.into_wire() }))
    }

    async fn admit(&self, request: Request<v1::AdmitRequest>) -> Reply<()> {
        let (caller, request) = Caller::admit(request, &[Role::Operator])?;
        let admission = from_wire(request.admission)?;
        tracing::info!(worker = request.worker, user = caller.token.name, %admission, "admission changed");
        let admit = move |farm: &mut FarmState| {
            farm.require_disk()?;
            farm.scheduler.admit(&request.worker, admission, request.reason).map_err(worker_refused)
        };
        self.dispatcher.ask(admit).await.map(Response::new)
    }

    async fn list_rules(&self, request: Request<()>) -> Reply<v1::RuleList> {
        Caller::admit(request, &[Role::Viewer])?;
        self.blocking(|coordinator| {
            Ok(Response::new(v1::RuleList { rules: coordinator.store.rules()?.into_wire() }))
        })
        .await
    }

    async fn add_rule(&self, request: Request<v1::Rule>) -> Reply<v1::Rule> {
        let rule: Rule = from_wire(Caller::admit(request, &[Role::Operator])?.1)?;
        let is_id = |id: &&String| {
            id.len() == 12 && id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        };
        if let Some(id) = rule.signatures.iter().find(|id| !is_id(id)) {
            return Err(Status::invalid_argument(format!(
                "`{id}` is no signature; give all twelve digits of one, or use --pattern"
            )));
        }
        if !(1..=200).contains(&rule.name.len()) {
            return Err(Status::invalid_argument("a rule's name is 1 to 200 bytes"));
        }
        for pattern in &rule.patterns {
            let regex =
                regex::Regex::new(pattern).map_err(|error| Status::invalid_argument(error.to_string()))?;
            if regex.is_match("") {
                return Err(Status::invalid_argument(format!(
                    "the pattern `{pattern}` would match every failure"
                )));
            }
        }
        self.blocking(|coordinator| Ok(Response::new(coordinator.store.add_rule(rule)?.into_wire()))).await
    }

    async fn remove_rule(&self, request: Request<v1::RuleReference>) -> Reply<()> {
        let (_, rule) = Caller::admit(request, &[Role::Operator])?;
        self.blocking(move |coordinator| Ok(Response::new(coordinator.store.remove_rule(&rule.name)?))).await
    }

    type BackupStream = Parts<v1::BackupPiece>;

    async fn backup(&self, request: Request<()>) -> Reply<Self::BackupStream> {
        let (caller, ()) = Caller::admit(request, &[Role::Operator])?;
        tracing::info!(user = caller.token.name, "backup requested");
        self.streaming(|coordinator, sink| {
            let mut damaged = Vec::new();
            sink.write(
                |data| v1::BackupPiece { data, left_out: None },
                |out| coordinator.write_backup(out).map(|found| damaged = found),
            )?;
            let piece = |description| v1::BackupPiece {
                data: Vec::new(),
                left_out: Some(v1::Damage { description }),
            };
            damaged.into_iter().try_for_each(|description| sink.send(piece(description)))
        })
    }

    type VerifyStream = Parts<v1::Damage>;

    async fn verify(&self, request: Request<()>) -> Reply<Self::VerifyStream> {
        Caller::admit(request, &[Role::Operator])?;
        self.streaming(|Self { directory, store, shelf, .. }, sink| {
            let found = find_damage(directory, store, shelf)?;
            found.into_iter().try_for_each(|description| sink.send(v1::Damage { description }))
        })
    }

    async fn create_token(&self, request: Request<v1::TokenRequest>) -> Reply<v1::JoinString> {
        let (caller, request) = Caller::admit(request, &[Role::Operator])?;
        let identity =
            self.identity.clone().ok_or_else(|| Status::invalid_argument("a local farm has no tokens"))?;
        let role = from_wire(request.role)?;
        tracing::info!(token = request.name, user = caller.token.name, %role, "token requested");
        let join = self
            .blocking(move |coordinator| {
                Ok(identity.create_token(&coordinator.store, &request.name, role)?)
            })
            .await?;
        Ok(Response::new(v1::JoinString { join: join.to_string() }))
    }

    async fn list_tokens(&self, request: Request<()>) -> Reply<v1::TokenList> {
        Caller::admit(request, &[Role::Operator])?;
        self.blocking(|coordinator| {
            Ok(Response::new(v1::TokenList { tokens: coordinator.store.tokens()?.into_wire() }))
        })
        .await
    }

    async fn revoke_token(&self, request: Request<v1::TokenReference>) -> Reply<()> {
        let (caller, v1::TokenReference { name }) = Caller::admit(request, &[Role::Operator])?;
        tracing::info!(token = name, user = caller.token.name, "revocation requested");
        let revoked = name.clone();
        self.blocking(move |coordinator| Ok(coordinator.store.revoke_token(&revoked)?)).await?;
        let hang_up = move |farm: &mut FarmState| {
            let sessions = farm.sessions.iter().filter(|(_, session)| session.token == name);
            for worker in sessions.map(|(worker, _)| worker.clone()).collect::<Vec<_>>() {
                farm.hang_up(&worker, Status::unauthenticated("the token has been revoked"));
            }
            Ok(())
        };
        self.dispatcher.ask(hang_up).await.map(Response::new)
    }
}
