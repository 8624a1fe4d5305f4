//! Tokens, kept only as hashes.

use jtfarm_model::{Digest, Token};

use crate::database::Writes;
use crate::keys::{Key, Table};
use crate::{Result, Store, StoreError, lock};

/// A secret has too much entropy to be guessed from a plain hash.
fn key(secret: &str) -> Key {
    Table::Token.all().with(Digest::of(secret.as_bytes()).0.as_bytes())
}

impl Store {
    pub fn add_token(&self, token: &Token, secret: &str) -> Result<()> {
        let _writer = lock(&self.writer);
        if self.tokens()?.iter().any(|other| other.name == token.name && !other.revoked) {
            return Err(StoreError::Refused(format!(
                "there is a token `{}` already; revoke it or choose another name",
                token.name
            )));
        }
        self.database.commit(Writes::of(key(secret), token))
    }

    /// `None` for a secret that is unknown or revoked.
    pub fn token(&self, secret: &str) -> Result<Option<Token>> {
        Ok(self.database.get::<Token>(&key(secret))?.filter(|token| !token.revoked))
    }

    pub fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<Token> = self.database.values(Table::Token.all()).collect::<Result<_>>()?;
        tokens.sort_by_key(|token| token.created);
        Ok(tokens)
    }

    pub fn revoke_token(&self, name: &str) -> Result<()> {
        let _writer = lock(&self.writer);
        for row in self.database.scan::<Token>(Table::Token.all()) {
            let (hash, token) = row?;
            if token.name == name && !token.revoked {
                return self
                    .database
                    .commit(Writes::of(Table::Token.all().with(hash), &Token { revoked: true, ..token }));
            }
        }
        Err(StoreError::NotFound(format!("token `{name}` in use")))
    }
}
