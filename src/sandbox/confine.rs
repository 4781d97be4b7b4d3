//! Starts a program that can reach only what it is given: some folders, some variables, perhaps the network.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::{net::unix::pipe, process::Command};

use super::{
    FileCheck, NetworkAccess, ProcessGroup, ProcessOutput, SandboxPolicy, SandboxedProcess, minimal_environment,
    passes_through, path_folders, self_test::self_test,
};
use crate::{
    secrets::Secrets,
    system::{self, SYSTEM_FOLDERS, can_guard_paths, supports_mount_masks},
};

/// Whether a program with nothing writable can have no effect: not on a file's mode or time, nor on another process.
pub fn can_enforce_read_only() -> bool {
    can_confine() && system::confines_signals() && supports_mount_masks()
}

/// Whether a program can be kept to some folders, and off the network.
pub fn can_confine() -> bool {
    check_sandbox(&NetworkAccess::None).is_ok()
}

/// Why a program with this network access cannot be confined. The first call runs the self-test.
pub fn check_sandbox(network: &NetworkAccess) -> Result<(), String> {
    system::check_sandbox(network)?;
    self_test().map_err(|error| error.to_string())
}

/// Whether this system has a sandbox, but no mounts. The self-test is left out, so that the answer never changes.
pub fn confines_without_namespaces() -> bool {
    system::check_sandbox(&NetworkAccess::None).is_ok() && !supports_mount_masks()
}

/// Where the links to well-known compilers in a folder on `PATH` lead, as with `~/bin/go`.
fn linked_toolchains(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let names = ["go", "java", "mvn", "gradle", "node", "python3"];
    names.into_iter().filter_map(move |name| Some(folder.join(folder.join(name).read_link().ok()?)))
}

fn is_toolchain(folder: &Path) -> bool {
    folder.join("pkg/tool").is_dir() || ["lib/modules", "bin/m2.conf"].iter().any(|file| folder.join(file).is_file())
}

impl SandboxPolicy {
    /// The path by which the program knows its working folder, which in a view is another folder's.
    pub fn shown_folder(&self) -> &Path {
        self.view.as_ref().map_or(&self.folder, |view| &view.shown_at)
    }

    /// Puts a file in the program's home folder, and sets `variable` to its path.
    pub fn add_settings_file(&mut self, variable: &str, name: &str, content: Vec<u8>) {
        self.home_files.push((name.into(), content));
        self.home_variables.push((variable.into(), name.into()));
    }

    /// Why [`Self::spawn`] would refuse.
    pub fn check(&self) -> Result<(), String> {
        if self.allow_unconfined {
            return Ok(());
        }
        check_sandbox(&self.network)?;
        let reach = self.all_readable();
        let within = |path: &&PathBuf, folders: &[PathBuf]| folders.iter().any(|folder| path.starts_with(folder));
        let hidden = self.hidden.iter().filter(|path| within(path, &reach));
        match hidden.chain(&self.read_only).find(|path| within(path, &self.writable) || self.hidden.contains(path)) {
            Some(path) if !can_guard_paths() => {
                Err(format!("guarding {} needs user namespaces, which are off", path.display()))
            }
            _ => Ok(()),
        }
    }

    /// Starts `command`, and asks `check` before each use of a file. It blocks briefly, and needs a runtime to be
    /// entered. With `pipes` for its input and its output, the process keeps only its errors. Otherwise it has no input.
    pub fn spawn(
        &self,
        mut command: Command,
        output_limit: usize,
        secrets: &Secrets,
        check: Option<FileCheck>,
        pipes: Option<(io::PipeReader, io::PipeWriter)>,
    ) -> io::Result<SandboxedProcess> {
        self.check().map_err(io::Error::other)?;
        let scratch = super::scratch_folder()?;
        let temporary = scratch.path().canonicalize()?.join("tmp");
        fs::create_dir(&temporary)?;
        let mut policy = self.clone();
        if self.uses_toolchains {
            policy.add_toolchains(&temporary);
        }
        policy.readable = policy.all_readable();
        policy.writable.push(temporary.clone());
        for (name, content) in &self.home_files {
            let path = temporary.join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
        for (name, target) in &self.home_links {
            let path = temporary.join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            std::os::unix::fs::symlink(target, path)?;
        }

        // This may replace the command, so it comes before the command's settings.
        let supervisor = system::confine(command.as_std_mut(), &policy, &temporary, check)?;
        let (reader, writer) = io::pipe()?;
        command.env_clear().envs(policy.environment(&temporary, secrets)).current_dir(&self.folder);
        match pipes {
            Some((stdin, stdout)) => command.stdin(stdin).stdout(stdout).stderr(writer),
            None => command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer),
        };
        let pipe = pipe::Receiver::from_owned_fd(reader.into())?;
        let group = ProcessGroup::spawn(&mut command)?;
        if let Some(supervisor) = supervisor {
            supervisor.start()?;
        }
        let output = ProcessOutput::new(output_limit, secrets);
        let replaced = self.replaced_folders.iter().map(|folder| folder.content.clone());
        let scratch = replaced.chain([scratch.into()]).collect();
        Ok(SandboxedProcess { group, pipe, output, scratch, limits: self.limits })
    }

    /// Also the programs on `PATH`, with the libraries beside them, and the certificates that the environment names.
    fn all_readable(&self) -> Vec<PathBuf> {
        // A link that an earlier command left in the working folder must not open what it leads to.
        let is_outside = |path: &PathBuf| path.is_absolute() && !passes_through(path, self.shown_folder());
        let mut folders: Vec<_> = path_folders().into_iter().filter(is_outside).collect();
        let linked: Vec<_> = folders.iter().flat_map(|folder| linked_toolchains(folder)).filter(is_outside).collect();
        folders.extend(linked.iter().filter_map(|program| Some(program.canonicalize().ok()?.parent()?.to_owned())));
        let programs = folders.into_iter().flat_map(|folder| {
            // A version manager, such as pyenv, keeps the real programs beside its shims.
            let manager = folder.parent().filter(|parent| Some(*parent) != std::env::home_dir().as_deref());
            match manager {
                // Go, a JDK and Maven need the rest of their installation too.
                Some(manager) if folder.ends_with("shims") || is_toolchain(manager) => vec![manager.to_owned()],
                // The Python of a virtual environment does not start without its settings.
                _ if folder.ends_with("bin") => {
                    vec![folder.with_file_name("lib"), folder.with_file_name("pyvenv.cfg"), folder]
                }
                _ => Vec::new(),
            }
        });
        let certificates = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];
        let certificates = certificates.into_iter().filter_map(std::env::var_os).map(PathBuf::from).filter(is_outside);
        let given = self.readable.iter().chain(&self.writable).cloned();
        let all = SYSTEM_FOLDERS.split(' ').map(PathBuf::from).chain(programs).chain(certificates).chain(given);
        // The way to an overlay is through a link in `/proc`, which would resolve to the real workspace.
        let is_in_view = |path: &PathBuf| self.view.as_ref().is_some_and(|view| path.starts_with(&view.files));
        all.filter_map(|path| if is_in_view(&path) { Some(path) } else { path.canonicalize().ok() }).collect()
    }

    fn environment(&self, temporary: &Path, secrets: &Secrets) -> Vec<(OsString, OsString)> {
        let mut variables = minimal_environment(secrets);
        variables.retain(|(name, value)| {
            let is_of_the_desktop =
                ["XDG_", "DISPLAY", "XAUTH"].iter().any(|part| name.to_string_lossy().contains(part));
            !is_of_the_desktop && (self.network == NetworkAccess::Any || !value.to_string_lossy().contains("://"))
        });
        variables.extend(["HOME", "TMPDIR"].map(|name| (name.into(), temporary.into())));
        variables.extend(self.home_variables.iter().map(|(name, file)| (name.into(), temporary.join(file).into())));
        variables.push(("TERM".into(), "dumb".into()));
        variables.extend(self.variables.iter().map(|(name, value)| (name.into(), value.into())));
        variables
    }
}
