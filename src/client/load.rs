//! Folds chosen runs into a [`State`], so that a client's cost does not depend on the other runs.

use std::collections::BTreeSet;

use super::Client;
use crate::{protocol::*, state::State};

impl Client {
    /// The cluster's own settings, and these runs.
    pub async fn state(&self, runs: BTreeSet<RunId>) -> EngineResult<State> {
        let (until, mut state) = (self.overview().await?.seq, State::default());
        self.fold(EventScope::Cluster, until, &mut state).await?;
        for run in runs {
            self.fold(EventScope::Run(run), until, &mut state).await?;
        }
        Ok(state)
    }

    /// The same, with the runs that are needed to describe their inbox items.
    pub async fn state_with_items(&self, runs: BTreeSet<RunId>) -> EngineResult<State> {
        let mut state = self.state(runs).await?;
        let (others, until) = (self.runs_sharing_outages(&state).await?, self.overview().await?.seq);
        for run in others {
            self.fold(EventScope::Run(run), until, &mut state).await?;
        }
        Ok(state)
    }

    /// The runs that the state lacks, and that are held behind one of its outages. An outage's item counts them all.
    pub async fn runs_sharing_outages(&self, state: &State) -> EngineResult<BTreeSet<RunId>> {
        if state.outages.is_empty() {
            return Ok(BTreeSet::new());
        }
        let items = self.inbox_items(state.outages.keys().copied().collect()).await?;
        Ok(items.into_values().flat_map(|item| item.runs).filter(|run| !state.runs.contains_key(run)).collect())
    }

    /// Only one page of events is in memory at a time.
    async fn fold(&self, scope: EventScope, until: Seq, state: &mut State) -> EngineResult<()> {
        let mut page = self.page(scope, 0, until).await?;
        while let Some(last) = page.last() {
            page.iter().try_for_each(|event| state.apply(event))?;
            page = self.page(scope, last.seq, until).await?;
        }
        Ok(())
    }
}
