//! A2A in both directions, on the real binary. Models are scripted, and so is the faulty agent in `stand_in`.

mod caller;
mod faults;
mod identity;
mod peers;
mod remote;
mod resending;
mod serving;
mod stand_in;
mod unusual_json;
mod uploads;
mod webhooks;
