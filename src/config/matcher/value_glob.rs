//! A rule's glob over the value of an argument, which may be a path, a URL or any other text.

use std::path::Path;

use globset::GlobSet;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::config::globs::{compile, leaves_root, normalise};

/// The last words of the names that tools give to their path arguments.
const PATH_NAMES: &[&str] = &[
    "path",
    "paths",
    "file",
    "files",
    "filename",
    "filenames",
    "dir",
    "dirs",
    "directory",
    "directories",
    "folder",
    "folders",
    "cwd",
    "root",
    "source",
    "destination",
    "src",
    "dest",
];

#[derive(Debug, Clone)]
pub struct ValueGlob {
    pattern: String,
    /// `*` stops at a slash.
    as_path: GlobSet,
    /// `*` matches any text.
    as_text: GlobSet,
    as_url: Option<Box<UrlGlob>>,
}

/// Each part of a URL is matched on its own, so that no wildcard reaches from one into the next.
#[derive(Debug, Clone)]
struct UrlGlob {
    origin: GlobSet,
    path: GlobSet,
    /// `None` if the pattern has no `?`.
    query: Option<GlobSet>,
    ends_with_wildcard: bool,
}

/// Whether an argument with this name holds a path, such as `path`, `file_path` or `outputDir`.
pub fn is_path_name(name: &str) -> bool {
    let is_boundary = |c: char| !c.is_ascii_lowercase();
    let last_word = name[name.rfind(is_boundary).unwrap_or(0)..].trim_start_matches(['_', '-', '.']).to_lowercase();
    [last_word, name.to_lowercase()].iter().any(|word| PATH_NAMES.contains(&word.as_str()) || word == "filepath")
}

impl ValueGlob {
    pub fn new(pattern: &str) -> Result<Self, String> {
        Ok(Self {
            pattern: pattern.into(),
            as_path: compile(&[normalise(pattern)], true)?,
            as_text: compile(&[pattern.into()], false)?,
            as_url: pattern.contains("://").then(|| UrlGlob::new(pattern).map(Box::new)).transpose()?,
        })
    }

    pub fn is_absolute(&self) -> bool {
        self.pattern.starts_with('/')
    }

    /// For a rule that allows: the value must match, however its tool reads it.
    pub fn matches_strictly(&self, value: &str, is_path: bool) -> bool {
        if let Some(glob) = &self.as_url {
            return glob.matches_strictly(value);
        }
        let path = normalise(value);
        if leaves_root(&path) && !leaves_root(&normalise(&self.pattern)) {
            return false;
        }
        if is_path && !value.contains("://") {
            return self.as_path.is_match(&path);
        }
        // A tool may take any text for a path, so `..` must not lead out of what the pattern names.
        let climbs = value.split('/').any(|part| part == "..");
        let must_match_as_path = climbs || self.pattern.contains('/');
        self.as_text.is_match(value) && (!must_match_as_path || self.as_path.is_match(&path))
    }

    /// For a rule that restricts: it is enough that one reading of the value matches.
    pub fn matches_loosely(&self, value: &str, is_path: bool) -> bool {
        let path = normalise(value);
        let names_folder = is_path && !self.pattern.ends_with('*');
        self.as_path.is_match(&path)
            || (names_folder && Path::new(&path).ancestors().any(|folder| self.as_path.is_match(folder)))
            || (!is_path && self.as_text.is_match(value))
            || self.as_url.as_ref().is_some_and(|glob| glob.matches_loosely(value))
    }
}

impl UrlGlob {
    fn new(pattern: &str) -> Result<Self, String> {
        let host_start = pattern.find("://").unwrap_or(0) + 3;
        let path_start = pattern[host_start..].find(['/', '?']).map_or(pattern.len(), |index| host_start + index);
        let (origin, rest) = pattern.split_at(path_start);
        let (path, query) = rest.split_once('?').map_or((rest, None), |(path, query)| (path, Some(query)));
        let path = match path {
            "" if origin.ends_with('*') && query.is_none() => "/**",
            "" => "/",
            path => path,
        };
        Ok(Self {
            origin: compile(&[origin.to_lowercase()], false)?,
            path: compile(&[percent_decode_str(path).decode_utf8_lossy().into()], true)?,
            query: query.map(|query| compile(&[query.into()], false)).transpose()?,
            ends_with_wildcard: pattern.ends_with('*'),
        })
    }

    fn matches_strictly(&self, value: &str) -> bool {
        let Ok(url) = Url::parse(value) else { return false };
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        // URL parsers disagree about these, so the tool might reach another place than we judged.
        let is_ambiguous = value.contains(|c: char| c == '\\' || c.is_control())
            || value.starts_with(' ')
            || !url.username().is_empty()
            || url.password().is_some()
            || path.split(['/', '\\', ';']).any(|part| part == "..");
        let query_matches = match &self.query {
            Some(query) => query.is_match(url.query().unwrap_or_default()),
            None => url.query().is_none() || self.ends_with_wildcard,
        };
        !is_ambiguous && self.origin_matches(&url) && self.path.is_match(&*path) && query_matches
    }

    fn matches_loosely(&self, value: &str) -> bool {
        let Ok(url) = Url::parse(value) else { return false };
        let path = normalise(&percent_decode_str(url.path()).decode_utf8_lossy());
        let mut twin = url.clone();
        let _ = twin.set_scheme(if url.scheme() == "http" { "https" } else { "http" });
        (self.origin_matches(&url) || self.origin_matches(&twin))
            && (self.path.is_match(&path) || self.path.is_match(format!("{path}/")))
            && self.query.as_ref().is_none_or(|query| query.is_match(url.query().unwrap_or_default()))
    }

    fn origin_matches(&self, url: &Url) -> bool {
        let origin = format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default().trim_end_matches('.'));
        let with_port = url.port_or_known_default().map(|port| format!("{origin}:{port}"));
        (url.port().is_none() && self.origin.is_match(&origin))
            || with_port.is_some_and(|origin| self.origin.is_match(origin))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether an `allow` rule and a `deny` rule with this pattern match.
    fn matches(pattern: &str, value: &str) -> (bool, bool) {
        let glob = ValueGlob::new(pattern).unwrap();
        (glob.matches_strictly(value, false), glob.matches_loosely(value, false))
    }

    #[test]
    fn a_url_is_allowed_only_by_where_it_leads() {
        let docs = "https://docs.invalid/**";
        for value in ["https://docs.invalid/a/b?q=1#top", "HTTPS://Docs.Invalid:443/a", "https://docs.invalid"] {
            assert_eq!(matches(docs, value), (true, true), "{value}");
        }
        let elsewhere = [
            "https://other.invalid/?q=x#/../../docs.invalid/a",
            "https://other.invalid/../docs.invalid/a",
            "https://docs.invalid@other.invalid/",
            "https://docs.invalid\\@other.invalid/",
            "https://docs.invalid.other.invalid/",
            "https://docs.invalid:8443/",
            "docs.invalid/a",
        ];
        for value in elsewhere {
            assert!(!matches(docs, value).0, "{value}");
        }
        assert!(!matches("https://*.docs.invalid/**", "https://other.invalid?.docs.invalid/a").0);
        assert!(!matches("https://a.invalid/*.html", "https://a.invalid/admin?x=.html").0);
        for climb in ["../admin", "%2e%2e/admin", "..%2fadmin"] {
            assert!(!matches("https://a.invalid/public/**", &format!("https://a.invalid/public/{climb}")).0, "{climb}");
        }
        assert!(matches("https://a.invalid/find?q=*", "https://a.invalid/find?q=a/b").0);
        assert!(matches("http://127.0.0.1:*/**", "http://127.0.0.1:8000/a").0);
    }

    #[test]
    fn a_url_is_denied_however_it_is_spelled() {
        let spellings = [
            "https://A.invalid./admin/x",
            "https://me@a.invalid:443//admin/x?y",
            "https://a.invalid/%61dmin/x",
            "https://a.invalid/admin/x#/../../../b",
            "https://a.invalid/admin",
            "http://a.invalid/admin/x",
        ];
        for value in spellings {
            assert!(matches("https://a.invalid/admin/**", value).1, "{value}");
        }
    }

    #[test]
    fn other_text_is_not_read_as_a_path() {
        assert_eq!(matches("DROP *", "DROP TABLE a /* old */"), (true, true));
        assert_eq!(matches("rm *", "rm -rf build/out"), (true, true));
        assert!(!matches("git status", "rm victim.txt #/../git status").0);
        assert!(!matches("docs/*", "docs/../src").0);
        assert!(!matches("feature/*", "feature/a/b").0);
    }

    #[test]
    fn a_path_argument_is_known_by_its_name() {
        assert!(["path", "file_path", "outputDir", "FILES", "options.cwd"].into_iter().all(is_path_name));
        assert!(!["command", "profile", "xpath", "url", "é"].into_iter().any(is_path_name));
    }
}
