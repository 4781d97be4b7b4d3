//! Turns a sandbox policy into a Seatbelt profile.
//!
//! Paths are passed as parameters and never appear in the profile's text, so no file name can change a rule.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::system::{NetworkAccess, SandboxPolicy};

pub struct Profile {
    text: String,
    /// The values of the parameters `P0`, `P1` and so on.
    paths: Vec<PathBuf>,
}

impl Profile {
    /// Grants come first and exceptions last, because the last rule that matches decides.
    pub fn new(policy: &SandboxPolicy) -> Self {
        let mut profile = Self { text: include_str!("base.sb").into(), paths: Vec::new() };
        match &policy.network {
            NetworkAccess::None => {}
            NetworkAccess::Ports(ports) => {
                for port in ports {
                    profile.text += &format!("(allow network-outbound (remote tcp \"*:{port}\"))\n");
                    profile.text += &format!("(allow network-bind network-inbound (local tcp \"*:{port}\"))\n");
                }
            }
            NetworkAccess::Any => profile.text += include_str!("network.sb"),
        }
        for path in &policy.listable {
            let within = profile.filter("subpath", path);
            profile.text += &format!("(allow file-read-data (require-all {within} (vnode-type DIRECTORY)))\n");
        }
        for path in BTreeSet::from_iter(policy.readable.iter().chain(&policy.writable)) {
            profile.add_rule("allow file-read* file-map-executable", "subpath", path);
        }
        for path in &policy.writable {
            profile.add_rule("allow file-write*", "subpath", path);
        }
        for path in &policy.read_only {
            profile.add_rule("deny file-write* file-link", "subpath", path);
        }
        for path in &policy.hidden {
            let mut filter = profile.filter("subpath", path);
            // A private copy is kept in the state folder, which is hidden.
            if let Some(view) = &policy.view
                && view.files.starts_with(path)
                && view.files != *path
            {
                filter = format!("(require-all {filter} (require-not {}))", profile.filter("subpath", &view.files));
            }
            let operations = "file-read-data file-read-xattr file-write* file-link file-clone process-exec";
            profile.text += &format!("(deny {operations} {filter})\n");
        }
        for path in fixed_folders(policy) {
            profile.add_rule("deny file-write-unlink", "literal", path);
        }
        profile
    }

    /// The options for `sandbox-exec`.
    pub fn into_arguments(self) -> Vec<OsString> {
        let mut arguments = vec!["-p".into(), self.text.into()];
        for (index, path) in self.paths.iter().enumerate() {
            let mut definition = OsString::from(format!("-DP{index}="));
            definition.push(path);
            arguments.push(definition);
        }
        arguments
    }

    fn add_rule(&mut self, action: &str, kind: &str, path: &Path) {
        let filter = self.filter(kind, path);
        self.text += &format!("({action} {filter})\n");
    }

    fn filter(&mut self, kind: &str, path: &Path) -> String {
        self.paths.push(path.into());
        format!("({kind} (param \"P{}\"))", self.paths.len() - 1)
    }
}

/// The folders that must not be renamed. A rule goes by path, so renaming a folder would free the files in it.
fn fixed_folders(policy: &SandboxPolicy) -> BTreeSet<&Path> {
    let guarded = policy.read_only.iter().chain(&policy.hidden).flat_map(|path| path.ancestors().skip(1));
    let mut folders: BTreeSet<_> = policy.pinned.iter().chain(&policy.writable).map(PathBuf::as_path).collect();
    folders.extend(guarded.filter(|folder| policy.writable.iter().any(|writable| folder.starts_with(writable))));
    folders
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::FolderView;

    /// The rules that follow the fixed ones, with each parameter's value in its place.
    fn rules(policy: &SandboxPolicy) -> Vec<String> {
        let profile = Profile::new(policy);
        let mut text = profile.text.strip_prefix(include_str!("base.sb")).unwrap().to_owned();
        for (index, path) in profile.paths.iter().enumerate() {
            text = text.replace(&format!("(param \"P{index}\")"), path.to_str().unwrap());
        }
        text.lines().map(Into::into).collect()
    }

    #[test]
    fn a_path_is_only_ever_a_parameter() {
        let arguments = |name: &str| {
            let paths = vec![Path::new("/").join(name)];
            let (readable, listable, read_only) = (paths.clone(), paths.clone(), paths.clone());
            let (writable, hidden, pinned) = (paths.clone(), paths.clone(), paths);
            let policy =
                SandboxPolicy { readable, listable, read_only, writable, hidden, pinned, ..Default::default() };
            Profile::new(&policy).into_arguments()
        };
        let (plain, odd) = (arguments("plain"), arguments("a \"b\" (c);\\\n=é"));
        assert_eq!(plain[..2], odd[..2]);
        assert_eq!(odd[2], "-DP0=/a \"b\" (c);\\\n=é");
        assert_eq!(odd[1].to_str().unwrap().matches("(param ").count(), odd.len() - 2);
    }

    #[test]
    fn exceptions_follow_grants_and_the_folders_above_them_cannot_be_renamed() {
        let policy = SandboxPolicy {
            writable: vec!["/w".into()],
            read_only: vec!["/w/a/b/AGENTS.md".into()],
            hidden: vec!["/w/c/.env".into()],
            ..SandboxPolicy::default()
        };
        let expected = [
            "(allow file-read* file-map-executable (subpath /w))",
            "(allow file-write* (subpath /w))",
            "(deny file-write* file-link (subpath /w/a/b/AGENTS.md))",
            "(deny file-read-data file-read-xattr file-write* file-link file-clone process-exec (subpath /w/c/.env))",
            "(deny file-write-unlink (literal /w))",
            "(deny file-write-unlink (literal /w/a))",
            "(deny file-write-unlink (literal /w/a/b))",
            "(deny file-write-unlink (literal /w/c))",
        ];
        assert_eq!(rules(&policy), expected);
    }

    #[test]
    fn a_private_copy_stays_open_in_the_hidden_state_folder() {
        let view = FolderView { files: "/state/copy".into(), shown_at: "/w".into(), namespaces_of: None };
        let hidden = vec!["/state".into(), "/state/copy/.env".into()];
        let rules = rules(&SandboxPolicy { view: Some(view), hidden, ..SandboxPolicy::default() });
        assert!(rules[0].ends_with(" (require-all (subpath /state) (require-not (subpath /state/copy))))"));
        assert!(rules[1].ends_with("process-exec (subpath /state/copy/.env))"));
    }

    #[test]
    fn the_network_is_closed_unless_it_is_granted() {
        let text = |network| Profile::new(&SandboxPolicy { network, ..SandboxPolicy::default() }).text;
        assert!(!text(NetworkAccess::None).contains("network"));
        let one_port = text(NetworkAccess::Ports(vec![5432]));
        assert!(one_port.contains("(remote tcp \"*:5432\")") && !one_port.contains("*:*"));
        let any = text(NetworkAccess::Any);
        assert!(any.contains("(remote ip \"*:*\")") && any.matches('(').count() == any.matches(')').count());
    }
}
