//! The closed vocabularies of the public surface: states and kinds, spelt the same in JSON and on screen.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$each])* #[serde(rename = $word)] $variant,)+
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)+ })
            }
        }
    };
}

words! {
    /// The A2A task states.
    TaskState {
        Submitted = "submitted",
        Working = "working",
        InputRequired = "input-required",
        AuthRequired = "auth-required",
        Completed = "completed",
        Failed = "failed",
        Canceled = "canceled",
        Rejected = "rejected",
    }
}

impl TaskState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }
}

words! {
    WaitingOn {
        Queue = "queue",
        Model = "model",
        Tool = "tool",
        Children = "children",
        Operator = "operator",
        Pause = "pause",
    }
}

words! {
    CallState {
        Waiting = "waiting",
        Running = "running",
        Ok = "ok",
        Error = "error",
        Denied = "denied",
        Canceled = "canceled",
        Unknown = "unknown",
    }
}

words! {
    ItemKind {
        Approval = "approval",
        UnknownOutcome = "unknown-outcome",
        Question = "question",
        HeldFailure = "held-failure",
    }
}

words! {
    /// What decides a task's steps.
    #[derive(Default, PartialOrd, Ord)]
    DriverKind {
        #[default]
        Model = "model",
        Flow = "flow",
        /// An A2A agent in another process.
        Remote = "remote",
        /// A program with its own model and tools, which speaks the Agent Client Protocol.
        External = "external",
        /// A list of compensating calls, run in order.
        Undo = "undo",
        /// One call that the operator makes by hand.
        Direct = "hand",
    }
}

words! {
    /// How we came to know of a call that an external agent runs itself.
    ExternalCall {
        /// It asked for permission first.
        Gated = "gated",
        /// It only reported the call, so no rule could stop it.
        Observed = "observed",
    }
}

words! {
    MessageKind {
        /// Gives a task its work.
        Task = "task",
        /// Reaches a working task before its next step.
        Steer = "steer",
        Question = "question",
        Answer = "answer",
        Done = "done",
        Failed = "failed",
        Canceled = "canceled",
    }
}

words! {
    #[derive(schemars::JsonSchema)]
    Action {
        Allow = "allow",
        Ask = "ask",
        Deny = "deny",
    }
}

words! {
    /// Why a task failed, in a word that its parent and scripts can go by.
    FailureCode {
        StepLimit = "step-limit",
        TimeLimit = "time-limit",
        Budget = "budget",
        Loop = "loop",
        CallCap = "call-cap",
        Review = "review",
        Output = "output",
        Context = "context",
        Model = "model",
        /// Its agent, servers or model could not be made ready.
        Setup = "setup",
        /// A call of a flow, of an undo or made by hand.
        Call = "call",
    }
}

impl FailureCode {
    /// Whether `on_limit` applies to it.
    pub fn is_limit(self) -> bool {
        matches!(self, Self::StepLimit | Self::TimeLimit | Self::Budget | Self::Loop | Self::CallCap | Self::Review)
    }
}

words! {
    TodoStatus {
        Pending = "pending",
        Doing = "doing",
        Done = "done",
    }
}

words! {
    /// Something about how a task ended that its state does not tell.
    EndCause {
        /// A fork took its place, so whoever waited for it waits for the fork.
        Forked = "forked",
        /// Its model failed in a way that may pass, so trying again may help.
        TransientError = "transient-error",
        /// The A2A caller that gave it has canceled it.
        CallerCanceled = "caller-canceled",
    }
}

words! {
    /// What a message from Flightdeck itself is about, where the engine needs to know.
    TaskNotice {
        JobsEnded = "jobs-ended",
    }
}
