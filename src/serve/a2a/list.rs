//! Lists a caller's tasks, the latest change first: the live ones from memory, the ended ones from the journal's index.

use ::a2a::A2AError;
use serde_json::{Value, json};

use super::{A2aRequest, Result, operations::RequestParams, view::TaskViewOptions};
use crate::{
    a2a::{downgrade_state, upgrade_state},
    protocol::*,
};

const DEFAULT_PAGE_SIZE: u32 = 50;
const MAX_PAGE_SIZE: u32 = 100;

impl A2aRequest {
    pub(super) fn filter(&self) -> A2aTaskFilter {
        let (caller, agent) = (self.caller.clone(), self.agent.clone());
        A2aTaskFilter { caller, agent, context: None, state: None, since: None, before: None, limit: DEFAULT_PAGE_SIZE }
    }

    pub(super) async fn list(&self, params: &RequestParams) -> Result<Value> {
        let size = params.parsed("pageSize", "from 1 to 100")?.unwrap_or(DEFAULT_PAGE_SIZE);
        if !(1..=MAX_PAGE_SIZE).contains(&size) {
            return Err(A2AError::invalid_params("`pageSize` must be from 1 to 100"));
        }
        let since = params.parsed::<jiff::Timestamp>("statusTimestampAfter", "a time like 2026-01-31T12:00:00Z")?;
        let filter = A2aTaskFilter {
            context: params.text("contextId")?.map(Into::into),
            state: params.text("status")?.map(read_state).transpose()?.flatten(),
            since: since.map(|since| Time(since.as_microsecond())),
            before: params.text("pageToken")?.map(read_token).transpose()?,
            limit: size + 1,
            ..self.filter()
        };
        let artifacts = params.parsed("includeArtifacts", "true or false")?.unwrap_or(false);
        let options = TaskViewOptions { artifacts, ..params.view_options()? };

        let live = self.state.projections.live(|projection| {
            self.owns(projection)
                && filter.context.as_ref().is_none_or(|context| *context == projection.origin.context)
                && filter.state.is_none_or(|state| state == projection.state())
                && filter.since.is_none_or(|since| projection.changed_at() >= since)
        });
        let mut live = live.await?;
        let A2aTaskPage { mut runs, total } = self.state.http.client.a2a_tasks(filter.clone()).await?;
        // One that ended meanwhile is in both.
        self.state.projections.catch_up().await?;
        live.retain(|projection| runs.iter().all(|(_, run)| *run != projection.run));
        let positions = live.iter().map(|projection| (projection.changed_at(), projection.run));
        runs.extend(positions.filter(|position| filter.before.is_none_or(|before| *position < before)));
        runs.sort_by(|one, other| other.cmp(one));

        let last = runs.get(size as usize - 1).filter(|_| runs.len() > size as usize);
        let token = last.map(|(time, run)| format!("{}-{run}", time.0)).unwrap_or_default();
        let mut tasks = Vec::new();
        for (_, run) in runs.iter().take(size as usize) {
            tasks.push(self.current_task(&*self.find_run(*run).await?, options).await?);
        }
        Ok(json!({"tasks": tasks, "nextPageToken": token, "pageSize": size, "totalSize": total as usize + live.len()}))
    }
}

fn read_state(text: &str) -> Result<Option<TaskState>> {
    let state = downgrade_state(upgrade_state(text.into()));
    let unknown = |_| A2AError::invalid_params(format!("`{}` is not a task state", truncate(text, 100)));
    (state != "unspecified").then(|| serde_json::from_value(state).map_err(unknown)).transpose()
}

fn read_token(token: &str) -> Result<(Time, RunId)> {
    let position = token.split_once('-').and_then(|(time, run)| Some((Time(time.parse().ok()?), run.parse().ok()?)));
    position.ok_or_else(|| A2AError::invalid_params("`pageToken` is not one that this agent gave"))
}
