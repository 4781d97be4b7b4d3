//! An exposed agent's card.

use serde_json::{Value, json};

use super::{A2aState, Result};
use crate::{a2a::A2aVersion, protocol::QueryClient};

impl A2aState {
    /// A client that does not say it speaks 1.0 gets the fields of 0.3 as well.
    pub(super) async fn card(&self, name: &str, version: A2aVersion) -> Result<Value> {
        let profile = self.http.client.profile(name.into()).await?;
        let (tag, conduct) = if profile.may_write {
            ("may-write", "It may write to real systems, as its operator permits.")
        } else {
            ("read-only", "It only reads.")
        };
        let about = profile.description.trim();
        let full_stop = if about.ends_with(char::is_alphanumeric) { "." } else { "" };
        let description = format!("{about}{full_stop} {conduct}").trim_start().to_owned();
        let own = json!({"id": name, "name": name, "description": description, "tags": [tag]});
        let skills = profile.skills.iter().map(|(skill, description)| {
            json!({"id": format!("skill:{skill}"), "name": skill, "description": description, "tags": ["skill"]})
        });
        let url = self.http.agent_url(name);
        let interface = |binding, version| json!({"url": url, "protocolBinding": binding, "protocolVersion": version});
        let legacy = self.http.cluster().serve.a2a.legacy;
        let mut interfaces = vec![interface("JSONRPC", "1.0"), interface("HTTP+JSON", "1.0")];
        interfaces.extend(legacy.then(|| interface("JSONRPC", "0.3")));
        let mut card = json!({
            "name": name,
            "description": description,
            "version": env!("CARGO_PKG_VERSION"),
            "supportedInterfaces": interfaces,
            "capabilities": {"streaming": true, "pushNotifications": true},
            "defaultInputModes": ["text/plain", "application/json", "*/*"],
            "defaultOutputModes": ["text/plain", "application/json"],
            "skills": std::iter::once(own).chain(skills).collect::<Vec<_>>(),
        });
        if !self.http.options.no_auth {
            card["securitySchemes"] = json!({"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}});
            card["securityRequirements"] = json!([{"schemes": {"bearer": {"list": []}}}]);
        }
        if legacy && version == A2aVersion::Legacy {
            card["url"] = url.into();
            card["protocolVersion"] = "0.3.0".into();
            card["preferredTransport"] = "JSONRPC".into();
            if !self.http.options.no_auth {
                card["securitySchemes"]["bearer"]["type"] = "http".into();
                card["securitySchemes"]["bearer"]["scheme"] = "Bearer".into();
                card["security"] = json!([{"bearer": []}]);
            }
        }
        Ok(card)
    }
}
