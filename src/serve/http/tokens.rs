//! The bearer tokens that open the listener, and whose each is.

use std::{collections::HashMap, io, path::PathBuf};

use super::{HttpCaller, HttpOperator, ListenError, ListenOptions};
use crate::{
    config::{Cluster, DEFAULT_CALLER, TOKEN_VARIABLE},
    journal::StateFolder,
    secrets::Secrets,
};

/// Applies when the listener can be reached from other machines.
const MIN_EXPOSED_TOKEN_LEN: usize = 16;

#[derive(Clone)]
pub enum TokenHolder {
    Caller(HttpCaller),
    Operator(HttpOperator),
}

pub struct BearerTokens {
    /// By hash, so that the time a look-up takes says nothing about a token.
    pub holders: HashMap<blake3::Hash, TokenHolder>,
    /// Where the default caller's token is kept, if it was not given.
    pub file: Option<PathBuf>,
}

impl BearerTokens {
    pub fn load(
        cluster: &Cluster,
        options: &ListenOptions,
        folder: &StateFolder,
        secrets: &Secrets,
    ) -> Result<Self, ListenError> {
        let (serve, mut tokens) = (&cluster.serve, Self { holders: HashMap::new(), file: None });
        let caller = |name: &str| TokenHolder::Caller(HttpCaller { name: name.into() });
        let operator = |read_only| TokenHolder::Operator(HttpOperator { read_only });
        // The variable, its holder, and whether the cluster file names it.
        let mut wanted: Vec<_> =
            serve.tokens.iter().map(|(name, grant)| (grant.token_env.as_str(), caller(name), true)).collect();
        wanted.push((serve.operator_variable(), operator(false), serve.operator_token_env.is_some()));
        wanted.extend(serve.read_only_token_env.as_deref().map(|variable| (variable, operator(true), true)));
        if wanted.iter().all(|(variable, ..)| *variable != TOKEN_VARIABLE) {
            wanted.push((TOKEN_VARIABLE, caller(DEFAULT_CALLER), false));
        }

        let exposed = !options.is_loopback() || serve.public_url.is_some();
        for (variable, holder, named) in wanted {
            // A `.env` may have come with a clone, so it sets only the tokens that the cluster file asks for.
            let token = if named { secrets.variable(variable) } else { std::env::var(variable).ok() };
            let token = token.unwrap_or_default();
            let error = match token.trim() {
                "" if named => "is not set; export it, or take it out of `serve`".into(),
                "" => continue,
                token if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                    "holds a space or a character that no header can carry".into()
                }
                token if exposed && token.len() < MIN_EXPOSED_TOKEN_LEN => {
                    format!(
                        "is too easy to guess for a listener that others reach; use {MIN_EXPOSED_TOKEN_LEN} characters or more"
                    )
                }
                token => match tokens.holders.insert(blake3::hash(token.as_bytes()), holder) {
                    Some(_) => "holds the same token as another variable; give each its own".into(),
                    None => continue,
                },
            };
            return Err(ListenError::Settings(format!("the token's variable {variable} {error}")));
        }

        for (_, webhook) in cluster.incoming_webhooks() {
            if let (Some(variable), None) = (&webhook.github_secret_env, webhook.github_secret(secrets)) {
                return Err(ListenError::Settings(format!(
                    "the variable {variable} is not set; export the secret that GitHub has for the webhook `{}`",
                    webhook.name
                )));
            }
        }

        if !options.no_auth && !tokens.holders.values().any(|holder| matches!(holder, TokenHolder::Caller(_))) {
            let file = folder.path().join("token");
            let token = stored_token(&file).map_err(|error| ListenError::TokenFile(file.clone(), error))?;
            secrets.register(&token);
            tokens.holders.insert(blake3::hash(token.as_bytes()), caller(DEFAULT_CALLER));
            tokens.file = Some(file);
        }
        let is_default =
            |holder: &TokenHolder| matches!(holder, TokenHolder::Caller(caller) if caller.name == DEFAULT_CALLER);
        if cluster.agents.contains_key(DEFAULT_CALLER) && (options.no_auth || tokens.holders.values().any(is_default)) {
            return Err(ListenError::Settings(format!(
                "an agent is named `{DEFAULT_CALLER}`, as is a caller with no name of its own, so policy could not \
                 tell the two apart; rename the agent, or name the token under `serve.tokens`"
            )));
        }
        Ok(tokens)
    }
}

/// Whether [`BearerTokens::load`] gives this caller a token, or it needs none.
pub fn has_token(caller: &str, cluster: &Cluster, options: &ListenOptions) -> bool {
    let named = &cluster.serve.tokens;
    let is_exported = || {
        std::env::var(TOKEN_VARIABLE).is_ok_and(|token| !token.trim().is_empty())
            && named.values().all(|grant| grant.token_env != TOKEN_VARIABLE)
    };
    named.contains_key(caller) || (caller == DEFAULT_CALLER && (options.no_auth || named.is_empty() || is_exported()))
}

pub fn stored_token(path: &std::path::Path) -> io::Result<String> {
    match crate::config::read_text(path) {
        Ok(token) if token.trim().len() >= MIN_EXPOSED_TOKEN_LEN => Ok(token.trim().into()),
        Ok(_) => Err(io::Error::other("the token there is too short; delete the file to get a new one")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let token = crate::serve::new_token();
            crate::serve::write_private(path, format!("{token}\n").as_bytes())?.sync_all()?;
            Ok(token)
        }
        Err(error) => Err(error),
    }
}
