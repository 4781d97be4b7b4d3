//! Versions as skills write them, which is seldom strict SemVer: `2`, `v1.10`, `1.0.0-beta`.

/// Splits `name@1` into the name and the version that it pins.
pub fn split_pin(reference: &str) -> (&str, Option<&str>) {
    match reference.trim().rsplit_once('@') {
        Some((name, pin)) if !name.is_empty() => (name, Some(pin)),
        _ => (reference.trim(), None),
    }
}

/// Later versions are greater, and a release is later than its pre-releases.
pub fn sort_key(version: Option<&str>) -> (Vec<u64>, bool, Option<&str>) {
    let (mut numbers, pre_release) = parts(version.unwrap_or_default());
    while numbers.pop_if(|last| *last == 0).is_some() {}
    (numbers, pre_release.is_none(), pre_release)
}

/// The pin `1` matches `1.4.2`, but not `10`.
pub fn matches_pin(pin: Option<&str>, version: Option<&str>) -> bool {
    let Some(pin) = pin.filter(|pin| *pin != "latest") else { return true };
    let Some(version) = version else { return false };
    let ((wanted, wanted_pre_release), (numbers, pre_release)) = (parts(pin), parts(version));
    let begins_alike = wanted.iter().zip(numbers.iter().chain(std::iter::repeat(&0))).all(|(a, b)| a == b);
    pin == version
        || (!wanted.is_empty() && begins_alike && wanted_pre_release.is_none_or(|_| wanted_pre_release == pre_release))
}

fn parts(version: &str) -> (Vec<u64>, Option<&str>) {
    let version = version.trim_start_matches(['v', 'V']).split('+').next().unwrap_or_default();
    let (numbers, pre_release) =
        version.split_once('-').map_or((version, None), |(numbers, rest)| (numbers, Some(rest)));
    (numbers.split('.').map_while(|number| number.parse().ok()).collect(), pre_release)
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn versions_are_ordered_by_their_numbers_and_admitted_by_their_start() {
        let holds = |(a, b, prefix): ([u64; 3], [u64; 3], String)| {
            let [one, other] = [a, b].map(|[major, minor, patch]| format!("{prefix}{major}.{minor}.{patch}"));
            assert_eq!(sort_key(Some(&one)).cmp(&sort_key(Some(&other))), a.cmp(&b));
            assert!(sort_key(Some(&format!("{one}-beta"))) < sort_key(Some(&one)));
            assert_eq!(matches_pin(Some(&a[0].to_string()), Some(&other)), a[0] == b[0]);
            assert_eq!(split_pin(&format!("@a@{one}")), ("@a", Some(&*one)));
            Ok(())
        };
        TestRunner::deterministic().run(&([0..12u64, 0..12, 0..2], [0..12u64, 0..12, 0..2], "[vV]?"), holds).unwrap();
    }
}
