//! Runs a skill's script or an agent's check as a shell command, with the same confinement and guard on protected files.

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::ShellRequest;
use crate::{
    config::ShellConfig,
    skills::SkillScript,
    workspace::{CallGrant, ToolOutcome, Workspace, server::structured_result},
};

impl Workspace {
    /// Why a person must approve any script on this system, whatever policy says.
    pub fn script_needs_person(&self) -> Option<&'static str> {
        super::needs_person(self, false, false)
    }

    /// An error is for the model. A typed skill's result has its checked output as structured content.
    pub async fn run_script(&self, script: SkillScript, grant: CallGrant) -> ToolOutcome {
        let result = self.run_command(&script.command, script.shell, grant).await?;
        if result.is_error == Some(true) {
            let texts = result.content.iter().filter_map(|content| content.as_text()).map(|text| text.text.clone());
            let lacks = script.unmet_needs.iter().map(|lack| format!("[For the operator, about this skill: {lack}]"));
            return Err(texts.chain(lacks).collect::<Vec<_>>().join("\n"));
        }
        let Some(typed) = script.skill.typed.as_ref().filter(|_| script.typed) else { return Ok(result) };
        let output =
            result.structured_content.as_ref().and_then(|data| data["output"].as_str()).unwrap_or_default().trim();
        let data = typed.check_output(output).map_err(|cause| format!("the script ran, but {cause}:\n{output}"))?;
        Ok(structured_result(output.into(), data.unwrap_or(Value::Null)))
    }

    /// Whether the command succeeded, and its output. Nobody is asked, so it has no network. Dropping it stops it.
    pub async fn run_check(&self, command: &str, grant: CallGrant) -> (bool, String) {
        let offline = ShellConfig { network: false, ports: Vec::new(), ..ShellConfig::clone(&self.shell) };
        match self.run_command(command, offline, grant).await {
            Ok(result) => {
                let texts = result.content.iter().filter_map(|content| content.as_text());
                (result.is_error != Some(true), texts.map(|text| text.text.as_str()).collect())
            }
            Err(error) => (false, format!("It could not be run: {error}")),
        }
    }

    /// Dropping the future stops the command, so nothing needs to cancel the token.
    async fn run_command(&self, command: &str, shell: ShellConfig, grant: CallGrant) -> ToolOutcome {
        let workspace = self.for_call(grant.root.as_deref()).await?.with_shell(shell);
        ShellRequest { command: command.into(), ..ShellRequest::default() }
            .run(workspace, grant, CancellationToken::new(), |_, _| {})
            .await
    }
}
