//! Runs a skill's script as a shell command, so that it has the same confinement and the same guard on protected files.

use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::ShellRequest;
use crate::{
    skills::SkillScript,
    workspace::{CallGrant, ToolOutcome, Workspace, server::structured_result},
};

impl Workspace {
    /// Why a person must approve any script on this system, whatever policy says.
    pub fn script_needs_person(&self) -> Option<&'static str> {
        super::needs_person(self, false, false)
    }

    /// An error is for the model. A typed skill's result has its checked output as structured content.
    pub async fn run_script(&self, script: SkillScript, grant: CallGrant, cancel: CancellationToken) -> ToolOutcome {
        let shell = ShellRequest::deserialize(json!({"command": script.command})).map_err(|error| error.to_string())?;
        let result = shell
            .run(self.with_root(grant.root.as_deref())?.with_shell(script.shell), grant, cancel, |_, _| {})
            .await?;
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
}
