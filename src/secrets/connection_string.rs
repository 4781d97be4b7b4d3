//! Finds the passwords in connection strings that a URL parser cannot read.

use std::sync::LazyLock;

use regex::Regex;

/// In each pattern, the first group that matches is the password.
const PATTERNS: [&str; 3] = [
    // A URL with several hosts, or with a password that is not escaped. Digits before a slash are a port.
    r"://[^\s:/@]*:(?:\d+[/?]\S*|(\S+))@",
    // Go's MySQL driver, and Oracle's JDBC driver.
    r"[^\s:/@]+:(\S+)@(?:tcp|unix)\(|jdbc:oracle:\w+:[^\s/]+/(\S+)@",
    // ODBC, ADO.NET, JDBC, libpq and Azure.
    r#"(?i)(?:^|[;\s])(?:password|pwd|accountkey|sharedaccesskey)\s*=\s*(?:\{([^}]+)\}|'([^']+)'|"([^"]+)"|([^;\s]+))"#,
];

pub fn passwords_in(text: &str) -> Vec<&str> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(&PATTERNS.join("|")).expect("it is valid"));
    // Most settings can hold none, and then the pattern need not be compiled.
    let lower = text.to_ascii_lowercase();
    let may_be_url = text.contains(':') && text.contains('@');
    if !may_be_url && !["password", "pwd", "key="].iter().any(|it| lower.contains(it)) {
        return Vec::new();
    }
    let found = PASSWORD.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next());
    found.map(|password| password.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::passwords_in;

    #[test]
    fn each_form_gives_its_password_and_nothing_else() {
        for text in [
            "mongodb://u:Zr6#x/1@h1:27017,h2:27017/x",
            "Server=db;User Id=sa;Password=Zr6#x/1;",
            "Driver={ODBC};Pwd={Zr6#x/1};Uid=sa",
            "host=db password='Zr6#x/1' user=app",
            "root:Zr6#x/1@tcp(db:3306)/x",
            "jdbc:oracle:thin:scott/Zr6#x/1@db:1521/x",
        ] {
            assert_eq!(passwords_in(text), ["Zr6#x/1"], "{text}");
        }
        for text in ["http://localhost:4873/@scope/package", "git@example.com:a/b.git", "--reset-password"] {
            assert_eq!(passwords_in(text), [""; 0], "{text}");
        }
    }
}
