//! Which files may hold credentials, so that even reading them needs a person.

use std::{ffi::OsStr, path::Path};

use crate::{config::PrivateFiles, workspace::files::root::fold_case};

#[rustfmt::skip]
const NAMES: &[&str] = &[
    ".aws", ".azure", ".gnupg", ".kube", ".ssh", ".password-store", "kubeconfig", ".dockercfg", ".npmrc", ".pypirc",
    ".netrc", "_netrc", ".pgpass", ".my.cnf", ".git-credentials", ".htpasswd", ".vault-token", ".terraformrc", ".s3cfg",
    ".boto", ".dev.vars", ".flaskenv", ".secrets", "credentials.json", ".credentials.json", "credentials.toml",
    "credentials.yaml", "credentials.yml", "credentials.tfrc.json", "application_default_credentials.json",
    "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "token.json", "local.settings.json", ".bash_history",
    ".zsh_history", ".psql_history", ".mysql_history",
];
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    ".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx", ".keytab", ".kubeconfig",
    ".tfstate", ".tfvars", ".tfvars.json",
];
const SSH_KEYS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "deploy_key"];
/// A copy of a private file is private too.
const BACKUP_ENDINGS: &[&str] = &[".bak", ".backup", ".old", ".orig", ".save", "~"];
/// The starts of the names under which Google Cloud's keys are usually saved, as JSON.
const CLOUD_KEYS: &[&str] = &["client_secret", "service-account", "service_account", "serviceaccountkey"];
/// Names that are private only in a certain folder.
const IN_FOLDER: &[(&str, &str)] = &[
    (".docker", "config.json"),
    (".cargo", "credentials"),
    (".gem", "credentials"),
    (".config", "gcloud"),
    (".config", "gh"),
    (".m2", "settings.xml"),
    (".composer", "auth.json"),
    (".codex", "auth.json"),
    (".gemini", "oauth_creds.json"),
];
/// Lists of public certificates, without which packages such as `certifi` cannot make a connection.
const CERTIFICATE_LISTS: &[&str] = &["cacert.pem", "cacerts.pem", "ca-bundle.pem", "roots.pem"];
pub const REBASE_FOLDERS: [&str; 2] = ["rebase-apply", "rebase-merge"];
/// Where Git keeps a rebase, cherry-pick or revert that is not finished.
pub const UNFINISHED_WORK_FOLDERS: [&str; 3] = [REBASE_FOLDERS[0], REBASE_FOLDERS[1], "sequencer"];
const TEMPLATE_WORDS: &[&str] = &["example", "sample", "template", "tmpl", "tpl", "dist"];

/// Whether a file or folder of this name is private wherever it is, unless the cluster file exempts it.
pub fn is_private_name(name: &OsStr) -> bool {
    let name = fold_case(name);
    let original = BACKUP_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending));
    let name = original.unwrap_or(&name);
    let starts_with = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_listed = name.starts_with(".env")
        || NAMES.contains(&name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (starts_with(SSH_KEYS) && !name.ends_with(".pub"))
        || ((starts_with(CLOUD_KEYS) || name.contains("firebase-adminsdk")) && name.ends_with(".json"));
    is_listed && !is_template(name) && !CERTIFICATE_LISTS.contains(&name)
}

/// Such as `.env.example` or `sample.env`.
fn is_template(name: &str) -> bool {
    let stem = name.strip_suffix(".env").unwrap_or(name);
    stem.rsplit(['.', '-', '_']).next().is_some_and(|word| TEMPLATE_WORDS.contains(&word))
}

/// Whether Git keeps a diff at `path`, as it does for `commit -v` and during a rebase. It may show a private file.
pub fn is_saved_diff(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
    let is_patch = name == "patch" || name.bytes().all(|byte| byte.is_ascii_digit());
    let is_in_rebase = || path.parent().is_some_and(|folder| REBASE_FOLDERS.iter().any(|name| folder.ends_with(name)));
    name == "COMMIT_EDITMSG" || (is_patch && is_in_rebase())
}

/// The outermost private file or folder on the way to `path`, which starts at the root.
pub fn private_part<'a>(added: &PrivateFiles, path: &'a Path) -> Option<&'a Path> {
    path.ancestors().filter(|part| is_private_entry(added, part)).last()
}

/// Whether the entry at `path`, from the root, is private, apart from the folders that it is in.
pub fn is_private_entry(added: &PrivateFiles, path: &Path) -> bool {
    let (Some(name), Some(folder)) = (path.file_name(), path.parent()) else { return false };
    let folder = folder.file_name().unwrap_or_default();
    let is_known = is_private_name(name)
        || IN_FOLDER.iter().any(|known| name.eq_ignore_ascii_case(known.1) && folder.eq_ignore_ascii_case(known.0));
    (is_known && !added.exempts(path)) || added.matches(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_of_a_private_file_is_private() {
        for name in ["prod.env.bak", "server.PEM.old", "a.tfstate.backup", ".npmrc~", "app-firebase-adminsdk-a.json"] {
            assert!(is_private_name(name.as_ref()), "{name}");
        }
        for name in ["notes.md.bak", ".env.example.bak", "deploy_key.pub"] {
            assert!(!is_private_name(name.as_ref()), "{name}");
        }
    }
}
