//! Lists a caller's tasks, the latest change first: the live ones from memory, the ended ones from the journal's index.

use ::a2a::A2AError;
use serde_json::{Value, json};

use super::{Result, Visit, operations::Params, unavailable, view::Extent};
use crate::{a2a::lift_state, protocol::*};

const USUAL_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 100;

impl Visit {
    pub(super) fn filter(&self) -> ServedFilter {
        let (caller, agent) = (self.caller.clone(), self.agent.clone());
        ServedFilter { caller, agent, context: None, state: None, since: None, before: None, limit: USUAL_PAGE }
    }

    pub(super) async fn list(&self, params: &Params) -> Result<Value> {
        let size = params.parsed("pageSize", "from 1 to 100")?.unwrap_or(USUAL_PAGE);
        if !(1..=LARGEST_PAGE).contains(&size) {
            return Err(A2AError::invalid_params("`pageSize` must be from 1 to 100"));
        }
        let since = params.parsed::<jiff::Timestamp>("statusTimestampAfter", "a time like 2026-01-31T12:00:00Z")?;
        let filter = ServedFilter {
            context: params.text("contextId")?.map(Into::into),
            state: params.text("status")?.map(read_state).transpose()?.flatten(),
            since: since.map(|since| Time(since.as_microsecond())),
            before: params.text("pageToken")?.map(read_token).transpose()?,
            limit: size + 1,
            ..self.filter()
        };
        let artifacts = params.parsed("includeArtifacts", "true or false")?.unwrap_or(false);
        let extent = Extent { artifacts, ..params.extent()? };

        let live = self.desk.hub.live(|feed| {
            self.owns(feed)
                && filter.context.as_ref().is_none_or(|context| *context == feed.origin.context)
                && filter.state.is_none_or(|state| state == feed.state())
                && filter.since.is_none_or(|since| feed.changed() >= since)
        });
        let mut live = live.await.map_err(unavailable)?;
        let ServedPage { mut runs, total } = self.desk.site.client.served(filter.clone()).await.map_err(unavailable)?;
        // One that ended meanwhile is in both.
        self.desk.hub.catch_up().await.map_err(unavailable)?;
        live.retain(|feed| runs.iter().all(|(_, run)| *run != feed.run));
        let places = live.iter().map(|feed| (feed.changed(), feed.run));
        runs.extend(places.filter(|place| filter.before.is_none_or(|before| *place < before)));
        runs.sort_by(|one, other| other.cmp(one));

        let last = runs.get(size as usize - 1).filter(|_| runs.len() > size as usize);
        let token = last.map(|(time, run)| format!("{}-{run}", time.0)).unwrap_or_default();
        let mut tasks = Vec::new();
        for (_, run) in runs.iter().take(size as usize) {
            tasks.push(self.current(&*self.own_run(*run).await?, extent).await?);
        }
        Ok(json!({"tasks": tasks, "nextPageToken": token, "pageSize": size, "totalSize": total as usize + live.len()}))
    }
}

fn read_state(word: &str) -> Result<Option<TaskState>> {
    let lifted = lift_state(word.into());
    let own = lifted.as_str().unwrap_or_default().trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-");
    let unknown = |_| A2AError::invalid_params(format!("`{}` is not a task state", head(word, 100)));
    (own != "unspecified").then(|| serde_json::from_value(own.into()).map_err(unknown)).transpose()
}

fn read_token(token: &str) -> Result<(Time, RunId)> {
    let place = token.split_once('-').and_then(|(time, run)| Some((Time(time.parse().ok()?), run.parse().ok()?)));
    place.ok_or_else(|| A2AError::invalid_params("`pageToken` is not one that this agent gave"))
}
