//! The Landlock rules.

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use crate::system::{NetworkAccess, SandboxPolicy};

/// Rights that the kernel does not have yet are left out.
const NEWEST_ABI: ABI = ABI::V9;
/// Not `/dev/tty`: that is the operator's console.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

fn kernel_has(abi: ABI) -> bool {
    strict().handle_access(AccessFs::from_all(abi)).is_ok()
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

/// Why commands cannot be confined with this network access.
pub fn check_sandbox(network: &NetworkAccess) -> Result<(), String> {
    // Before version 3, any file could be truncated.
    if !kernel_has(ABI::V3) {
        return Err("confinement needs Linux 6.2 or later, with Landlock on".into());
    }
    if matches!(network, NetworkAccess::Ports(_)) && strict().handle_access(AccessNet::from_all(ABI::V4)).is_err() {
        return Err("granting single ports needs Linux 6.7 or later".into());
    }
    Ok(())
}

pub fn confines_signals() -> bool {
    kernel_has(ABI::V6)
}

pub fn confines_unix_sockets() -> bool {
    kernel_has(ABI::V9)
}

pub fn ruleset(policy: &SandboxPolicy) -> Result<RulesetCreated, RulesetError> {
    let (all, tcp) = (AccessFs::from_all(NEWEST_ABI), AccessNet::from_all(ABI::V4));
    let mut ruleset = Ruleset::default().handle_access(all)?.scope(Scope::from_all(NEWEST_ABI))?;
    let mut ports = &[][..];
    if let NetworkAccess::Ports(granted) = &policy.network {
        ruleset = ruleset.handle_access(tcp)?;
        ports = granted;
    }
    ruleset
        .create()?
        .add_rules(path_beneath_rules(&policy.readable, AccessFs::from_read(NEWEST_ABI)))?
        .add_rules(path_beneath_rules(&policy.listable, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(&policy.writable, all & !(AccessFs::MakeChar | AccessFs::MakeBlock)))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate))?
        .add_rules(ports.iter().map(|port| Ok::<_, RulesetError>(NetPort::new(*port, tcp))))
}
