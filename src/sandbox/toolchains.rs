//! Lets a confined program use the toolchains and downloaded packages in the user's home folder.
//!
//! They are only ever read, and the credential files beside them stay out of reach. What a program downloads or builds
//! goes to a cache folder of its own, because the user's caches hold code that later runs outside the sandbox.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{NetworkAccess, SandboxPolicy, passes_through, scratch_folder};
use crate::secrets::{is_secret_name, passwords_in};

/// The variable that names a toolchain's folder, its default in the home folder, and the parts that may be read.
const TOOLCHAINS: &[(&str, &str, &[&str])] = &[
    ("RUSTUP_HOME", ".rustup", &["toolchains", "settings.toml"]),
    ("CARGO_HOME", ".cargo", &["bin", "registry", "git"]),
    ("PYENV_ROOT", ".pyenv", &[""]),
    ("PYTHONUSERBASE", ".local", &["lib"]),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[""]),
    ("POETRY_VIRTUALENVS_PATH", ".cache/pypoetry/virtualenvs", &[""]),
    ("VOLTA_HOME", ".volta", &[""]),
    ("COREPACK_HOME", ".cache/node/corepack", &[""]),
    ("ASDF_DATA_DIR", ".asdf", &[""]),
    ("MISE_DATA_DIR", ".local/share/mise", &["installs", "shims"]),
    ("JAVA_HOME", ".sdkman/candidates/java/current", &[""]),
];
/// Where installers keep the real programs that they link to from a folder on `PATH`, and default versions.
const READ_IN_HOME: &[&str] = &[".local/share/uv/tools", ".local/share/pipx/venvs", ".local/pipx/venvs", ".jdks"];
/// The tables of Cargo's settings that say where packages come from and how they are linked.
const CARGO_TABLES: [&str; 4] = ["source", "registries", "target", "alias"];

/// The folder that a toolchain's variable names, or else its default.
fn toolchain_folder(variable: &str, default: &str) -> Option<PathBuf> {
    let home = env::home_dir()?;
    let folder = env::var_os(variable).filter(|value| !value.is_empty()).map_or(home.join(default), PathBuf::from);
    (folder.is_absolute() && folder.is_dir() && !home.starts_with(&folder)).then_some(folder)
}

/// A new package cache, with the settings that lead Cargo and Maven to the user's packages.
pub fn create_package_cache() -> io::Result<TempDir> {
    let folder = scratch_folder()?;
    let cache = folder.path();
    if let Some((_, settings)) = cargo_settings().pop() {
        fs::create_dir(cache.join("cargo"))?;
        fs::write(cache.join("cargo/config.toml"), settings)?;
    }
    if let Some(Ok(url)) = maven_repository().map(url::Url::from_directory_path) {
        fs::create_dir(cache.join(".m2"))?;
        fs::write(cache.join(".m2/settings.xml"), maven_settings(url.as_str()))?;
    }
    Ok(folder)
}

fn maven_repository() -> Option<PathBuf> {
    Some(env::home_dir()?.join(".m2/repository")).filter(|folder| folder.is_dir())
}

/// Before 3.9, Maven cannot layer one local repository over another, so it gets the user's as its first remote one.
fn maven_settings(url: &str) -> String {
    let (url, unchecked) = (crate::protocol::escape_markup(url), "<checksumPolicy>ignore</checksumPolicy>");
    let fields =
        format!("<id>user</id><url>{url}</url><releases>{unchecked}</releases><snapshots>{unchecked}</snapshots>");
    format!(
        "<settings><profiles><profile><id>user</id>\
         <repositories><repository>{fields}</repository></repositories>\
         <pluginRepositories><pluginRepository>{fields}</pluginRepository></pluginRepositories>\
         </profile></profiles><activeProfiles><activeProfile>user</activeProfile></activeProfiles></settings>"
    )
}

impl SandboxPolicy {
    /// Adds the toolchains that are installed. Variables that the policy sets itself keep their values.
    pub(super) fn add_toolchains(&mut self, temporary: &Path) {
        let mut variables = Vec::new();
        let mut set = |name: &str, value: String| variables.push((name.to_owned(), value));
        let mut readable = Vec::new();
        for (variable, default, parts) in TOOLCHAINS {
            if let Some(folder) = toolchain_folder(variable, default) {
                readable.extend(parts.iter().map(|part| folder.join(part)));
                set(variable, folder.display().to_string());
            }
        }
        let home = env::home_dir().unwrap_or_default();
        readable.extend(READ_IN_HOME.iter().map(|folder| home.join(folder)));
        let cache = self.package_cache.as_deref().unwrap_or(temporary);
        let in_cache = |name: &str| cache.join(name).display().to_string();
        let is_offline = self.network == NetworkAccess::None;

        // Cargo cannot layer one folder of packages over another, so it uses the user's until it has downloaded.
        if !is_offline || cache.join("cargo/registry").exists() || cache.join("cargo/git").exists() {
            set("CARGO_HOME", in_cache("cargo"));
        }
        if is_offline {
            set("CARGO_NET_OFFLINE", "true".into());
        }
        // Cargo also finds these by walking up from a project, and stops if it cannot read one.
        let folder = self.shown_folder().to_owned();
        let settings = cargo_settings().into_iter().filter(|(path, _)| !passes_through(path, &folder));
        for (path, text) in settings {
            // Only a mount can replace a file.
            if !super::supports_mount_masks() && !has_credentials(&read_settings(&path)) {
                readable.push(path.clone());
            }
            self.replaced_files.push((path, text.into_bytes()));
        }

        // Go takes the user's downloads as its first proxy.
        let go_path = toolchain_folder("GOPATH", "go").map(|folder| folder.join("pkg/mod"));
        if let Some(modules) = toolchain_folder("GOMODCACHE", "go/pkg/mod").or(go_path) {
            let downloads = modules.join("cache/download");
            let next = match env::var("GOPROXY") {
                _ if is_offline => "off".into(),
                Ok(proxies) if !proxies.is_empty() => proxies,
                _ => "https://proxy.golang.org,direct".into(),
            };
            if let Ok(url) = url::Url::from_file_path(&downloads) {
                set("GOPROXY", format!("{url},{next}"));
            }
            readable.push(downloads);
        }
        set("GOPATH", in_cache("go"));
        set("GOCACHE", in_cache("go-build"));
        // `go build` stops if it finds a repository whose history it cannot read.
        set("GOFLAGS", if self.hides_history { "-modcacherw -buildvcs=false" } else { "-modcacherw" }.into());

        // Java takes neither its home nor its temporary folder from `HOME` and `TMPDIR`.
        let (java_home, java_temporary) = (cache.display(), temporary.display());
        set("JAVA_TOOL_OPTIONS", format!("-Duser.home=\"{java_home}\" -Djava.io.tmpdir=\"{java_temporary}\""));
        if let Some(maven) = maven_repository() {
            set("MAVEN_OPTS", format!("-Daether.offline.protocols=file -Dmaven.repo.local.tail={}", maven.display()));
            readable.push(maven);
        }
        if let Some(gradle) = toolchain_folder("GRADLE_USER_HOME", ".gradle") {
            set("GRADLE_RO_DEP_CACHE", gradle.join("caches").display().to_string());
            readable.push(gradle.join("caches/modules-2"));
        }
        set("XDG_CACHE_HOME", in_cache("cache"));
        set("npm_config_cache", in_cache("npm"));
        // A Node from conda does not start without the OpenSSL settings of its own installation.
        readable.extend(super::path_folders().iter().map(|folder| folder.with_file_name("ssl/openssl.cnf")));

        // A link that an earlier command left in the working folder must not open what it leads to.
        readable.retain(|path| path.is_absolute() && path.exists() && !passes_through(path, self.shown_folder()));
        self.readable.extend(readable);
        self.writable.extend(self.package_cache.clone());
        self.variables.splice(0..0, variables);
    }
}

/// Each of the user's Cargo settings files, with what it says apart from credentials.
fn cargo_settings() -> Vec<(PathBuf, String)> {
    let Some(folder) = toolchain_folder("CARGO_HOME", ".cargo") else { return Vec::new() };
    let read = |name| Some((folder.join(name), without_credentials(&fs::read_to_string(folder.join(name)).ok()?)));
    ["config", "config.toml"].into_iter().filter_map(read).collect()
}

fn read_settings(file: &Path) -> Value {
    toml::from_str(&fs::read_to_string(file).unwrap_or_default()).unwrap_or_default()
}

fn is_credential_name(name: &str) -> bool {
    is_secret_name(name) || name.contains("credential")
}

/// Settings that cannot be read count as having some.
fn has_credentials(settings: &Value) -> bool {
    match settings {
        Value::Null => true,
        Value::Object(fields) => fields.iter().any(|(name, field)| is_credential_name(name) || has_credentials(field)),
        Value::Array(items) => items.iter().any(has_credentials),
        Value::String(text) => !passwords_in(text).is_empty(),
        _ => false,
    }
}

fn without_credentials(settings: &str) -> String {
    let settings: Value = toml::from_str(settings).unwrap_or_default();
    let mut text = String::new();
    for table in CARGO_TABLES {
        write_dotted_keys(&mut text, table, &settings[table]);
    }
    text
}

/// JSON's strings, numbers and lists are valid TOML.
fn write_dotted_keys(text: &mut String, key: &str, value: &Value) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                if field.is_object() || !is_credential_name(name) {
                    write_dotted_keys(text, &format!("{key}.{}", Value::from(name.as_str())), field);
                }
            }
        }
        _ if has_credentials(value) => {}
        _ => *text += &format!("{key} = {value}\n"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn cargo_keeps_its_mirrors_and_loses_its_tokens() {
        let settings = "[source.crates-io]\nreplace-with = 'm'\n[registry]\ntoken = 'made-up'\n[registries]\n\
                        m = { index = 'sparse+https://m.invalid/', token = 'made-up' }\n\
                        n.index = 'sparse+https://me:made-up@n.invalid/'\n[alias]\nb = ['build']\n\
                        list = ['install', '--git', 'https://me:made-up@n.invalid/']\n\
                        line = 'install --git=https://me:made-up@n.invalid/'\n";
        let kept: serde_json::Value = toml::from_str(&super::without_credentials(settings)).unwrap();
        let expected = serde_json::json!({
            "source": {"crates-io": {"replace-with": "m"}},
            "registries": {"m": {"index": "sparse+https://m.invalid/"}},
            "alias": {"b": ["build"]},
        });
        assert_eq!(kept, expected);
    }
}
