//! Runs a skill's script as a shell command, so that it has the same confinement and the same guard on protected files.

use rmcp::model::CallToolResult;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{CallGrant, Workspace, server::structured_result, shell::ShellRequest};
use crate::skills::SkillScript;

impl Workspace {
    /// Why a person must approve any script on this system, whatever policy says.
    pub fn script_needs_person(&self) -> Option<&'static str> {
        super::shell::needs_person(self, false)
    }

    /// An error is for the model. A typed skill's result has its checked output as structured content.
    pub async fn run_script(
        &self,
        script: SkillScript,
        grant: CallGrant,
        cancel: CancellationToken,
    ) -> Result<CallToolResult, String> {
        let shell = ShellRequest::deserialize(json!({"command": script.command})).map_err(|error| error.to_string())?;
        let result = shell.run(self.with_root(grant.root.as_deref())?.with_shell(script.shell), grant, cancel).await?;
        if result.is_error == Some(true) {
            let told = result.content.iter().filter_map(|content| content.as_text()).map(|text| text.text.clone());
            let lacks = script.unmet_needs.iter().map(|lack| format!("[For the operator, about this skill: {lack}]"));
            return Err(told.chain(lacks).collect::<Vec<_>>().join("\n"));
        }
        let Some(typed) = script.skill.typed.as_ref().filter(|_| script.typed) else { return Ok(result) };
        let output =
            result.structured_content.as_ref().and_then(|data| data["output"].as_str()).unwrap_or_default().trim();
        let data = typed.check_output(output).map_err(|cause| format!("the script ran, but {cause}:\n{output}"))?;
        Ok(structured_result(output.into(), data.unwrap_or(Value::Null)))
    }
}
