//! The memory that all request bodies share, with the files that they name by URL.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::protocol::locked;

/// A body is copied a few times on its way to the journal, so the process needs a small multiple of this.
const SHARED_BYTES: usize = 64 << 20;
/// A body up to this size never waits, so uploads cannot hold up a poll or a cancellation.
pub const SMALL_BODY: usize = 16 << 10;
const MAX_WAIT: Duration = Duration::from_secs(30);
/// The semaphore counts in these, since it takes only a `u32` at a time.
const UNIT: usize = 1024;

pub struct MemoryBudget {
    free: Arc<Semaphore>,
    pub total: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the server is busy with other large requests; send this one again")]
pub struct BudgetExhausted;

/// One request's part of the budget. Every request that has passed the guard has one in its extensions.
#[derive(Clone)]
pub struct MemoryReservation {
    budget: Arc<MemoryBudget>,
    held: Arc<Mutex<Option<OwnedSemaphorePermit>>>,
}

impl MemoryBudget {
    pub fn new(max_body_bytes: usize) -> Arc<Self> {
        crate::system::return_large_buffers();
        let total = SHARED_BYTES.max(max_body_bytes);
        Arc::new(Self { free: Arc::new(Semaphore::new(total.div_ceil(UNIT))), total })
    }

    pub fn empty_reservation(self: &Arc<Self>) -> MemoryReservation {
        MemoryReservation { budget: self.clone(), held: Arc::default() }
    }
}

impl MemoryReservation {
    pub fn bytes(&self) -> usize {
        locked(&self.held).as_ref().map_or(0, |permit| permit.num_permits() * UNIT)
    }

    /// Makes it `bytes`, or the whole budget if that is less. Only an empty one waits, since requests that each
    /// hold a part and want more would wait for each other.
    pub async fn resize(&self, bytes: usize) -> Result<(), BudgetExhausted> {
        let wanted = bytes.min(self.budget.total).div_ceil(UNIT);
        let free = self.budget.free.clone();
        if let Some(held) = locked(&self.held).as_mut() {
            match wanted.checked_sub(held.num_permits()) {
                Some(more) => held.merge(free.try_acquire_many_owned(more as u32).map_err(|_| BudgetExhausted)?),
                None => drop(held.split(held.num_permits() - wanted)),
            }
            return Ok(());
        }
        let granted = tokio::time::timeout(MAX_WAIT, free.acquire_many_owned(wanted as u32)).await;
        *locked(&self.held) = Some(granted.map_err(|_| BudgetExhausted)?.map_err(|_| BudgetExhausted)?);
        Ok(())
    }

    /// For a request that goes on after its body has been dealt with. Dropping the last clone does the same.
    pub fn release(&self) {
        locked(&self.held).take();
    }
}
