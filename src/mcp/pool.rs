//! A server's connections: one or a few that all tasks share, or one for each task.

use std::{
    ops::Deref,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use indexmap::IndexMap;

use super::{connection::McpConnection, locked, server::McpServer};
use crate::{config::ServerConfig, protocol::TaskId};

type ConnectFuture = Shared<BoxFuture<'static, Result<Arc<McpConnection>, String>>>;

pub struct ConnectionPool {
    /// None if each task has its own connection.
    pub size: Option<usize>,
    slots: Mutex<PoolSlots>,
}

#[derive(Default)]
struct PoolSlots {
    /// For a per-task server, this is at most the one that listed the tools, which the first task to call takes over.
    shared: Vec<Arc<PoolSlot>>,
    owned: IndexMap<TaskId, Arc<PoolSlot>>,
}

/// Holds one connection, which is started on first use and again after it closes.
#[derive(Default)]
pub struct PoolSlot {
    start: Mutex<Option<ConnectFuture>>,
    /// Held until a call is queued on the connection. It is fair, so calls go out in order.
    pub send_order: tokio::sync::Mutex<()>,
    busy: AtomicUsize,
}

#[derive(Default)]
pub struct PoolUsage {
    pub busy: usize,
    pub open: usize,
    pub starting: usize,
}

impl ConnectionPool {
    pub fn new(config: &ServerConfig) -> Self {
        let size = config.pool_size.map_or(1, |size| size.get().into());
        Self { size: (!config.is_per_task()).then_some(size), slots: Mutex::default() }
    }

    /// The least busy slot, which counts one more call until the guard is dropped. The pool grows only when all are busy.
    pub fn acquire(&self, task: Option<TaskId>) -> impl Deref<Target = Arc<PoolSlot>> {
        let PoolSlots { shared, owned } = &mut *locked(&self.slots);
        let least_busy = shared.iter().min_by_key(|slot| slot.busy.load(Relaxed)).cloned();
        let full = shared.len() >= self.size.unwrap_or(1);
        let slot = match (task.filter(|_| self.size.is_none()), least_busy) {
            (Some(task), _) => owned.entry(task).or_insert_with(|| shared.pop().unwrap_or_default()).clone(),
            (None, Some(slot)) if full || task.is_none() || slot.busy.load(Relaxed) == 0 => slot,
            (None, _) => shared.push_mut(Arc::default()).clone(),
        };
        slot.busy.fetch_add(1, Relaxed);
        scopeguard::guard(slot, |slot| _ = slot.busy.fetch_sub(1, Relaxed))
    }

    pub fn release(&self, task: TaskId) {
        locked(&self.slots).owned.swap_remove(&task);
    }

    /// Each connection closes once its calls have ended.
    pub fn retire(&self) {
        *locked(&self.slots) = PoolSlots::default();
    }

    pub fn usage(&self) -> PoolUsage {
        let (slots, mut usage) = (locked(&self.slots), PoolUsage::default());
        for slot in slots.shared.iter().chain(slots.owned.values()) {
            usage.busy += slot.busy.load(Relaxed);
            match locked(&slot.start).as_ref().map(Shared::peek) {
                Some(None) => usage.starting += 1,
                Some(Some(Ok(connection))) if connection.is_open() => usage.open += 1,
                _ => {}
            }
        }
        usage
    }
}

impl PoolSlot {
    /// Everyone who asks during a start shares its outcome, and it goes on if they give up.
    pub fn connection(self: &Arc<Self>, server: &Arc<McpServer>) -> ConnectFuture {
        let mut current = locked(&self.start);
        let usable =
            |start: &&ConnectFuture| start.peek().is_none_or(|started| started.as_ref().is_ok_and(|it| it.is_open()));
        if let Some(start) = current.as_ref().filter(usable) {
            return start.clone();
        }
        let start = server.clone().connect(Arc::downgrade(self)).shared();
        tokio::spawn(start.clone());
        current.insert(start).clone()
    }

    pub fn is_idle(&self) -> bool {
        self.busy.load(Relaxed) == 0
    }
}
