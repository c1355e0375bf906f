//! File names that are safe on any system, and distinct even where case does not count.

use std::collections::{BTreeMap, HashSet};

use super::manifest::Owner;

const LONGEST_PLAIN: usize = 100;
const LONGEST_READABLE_PART: usize = 48;
/// Windows takes these for devices, whatever extension follows.
const DEVICES: [&str; 4] = ["CON", "PRN", "AUX", "NUL"];

fn is_plain(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().to_ascii_uppercase();
    let is_port =
        matches!(stem.as_bytes(), [b'C', b'O', b'M', digit] | [b'L', b'P', b'T', digit] if digit.is_ascii_digit());
    name.len() <= LONGEST_PLAIN
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.@".contains(c))
        && !name.starts_with('-')
        && !name.split('.').any(str::is_empty)
        && !(is_port || DEVICES.contains(&stem.as_str()))
}

/// What can be kept of `name`, and a hash of `identity`. No plain name has a `~`.
fn hashed(name: &str, identity: &str) -> String {
    let readable = name.chars().take(LONGEST_READABLE_PART).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    format!("{}~{}", readable.collect::<String>(), &blake3::hash(identity.as_bytes()).to_hex()[..16])
}

/// `name` itself, if a file can safely have it.
pub(super) fn safe(name: &str) -> String {
    if is_plain(name) { name.to_owned() } else { hashed(name, name) }
}

/// The usual name of an owner's zip, and the one that it gets if that is taken.
pub(super) fn candidates(owner: &Owner) -> [String; 2] {
    let [login, host] = [&owner.login, &owner.host].map(|part| part.as_deref().unwrap_or_default());
    [safe(&owner.partition), hashed(&owner.partition, &[&owner.partition, login, host].join("\0"))]
        .map(|it| it + ".zip")
}

/// The zip of each owner. One that `held` lists keeps its file, so that no name passes from one user to another.
pub(super) fn assign<'a>(owners: impl Iterator<Item = &'a Owner>, held: &BTreeMap<Owner, String>) -> Vec<String> {
    let mut taken: HashSet<_> = held.values().map(|file| file.to_lowercase()).collect();
    let name = |owner: &Owner| {
        let [usual, spare] = candidates(owner);
        held.get(owner).cloned().unwrap_or_else(|| if taken.insert(usual.to_lowercase()) { usual } else { spare })
    };
    owners.map(name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_harmless_names_stay_as_they_are() {
        for plain in ["FRED", "fred.smith@example.org", "42", "console", "COM10"] {
            assert_eq!(safe(plain), plain);
        }
        let long = "x".repeat(300);
        for odd in ["", ".", "..", "../x", "a/b", r"D\fred", "nul", "Com1.x", ".a", "a.", "a ", "-rf", "é", &long] {
            let (name, fits) = (safe(odd), |c: char| c.is_ascii_alphanumeric() || "_~".contains(c));
            assert!(name.contains('~') && name.chars().all(fits) && name.len() < 70, "{odd} gives {name}");
        }
    }

    #[test]
    fn names_stay_distinct_and_with_their_owners_as_partitions_come_and_go() {
        let mut random = fastrand::Rng::with_seed(8);
        let mut held = BTreeMap::new();
        for _ in 0..300 {
            let mut word = || (0..random.usize(..3)).map(|_| ['a', 'A', '_', '\\', '/'][random.usize(..5)]).collect();
            let owners: std::collections::BTreeSet<_> = (0..25).map(|_| Owner::of_value(word())).collect();
            let files = assign(owners.iter(), &held);
            assert_eq!(files.iter().map(|file| file.to_lowercase()).collect::<HashSet<_>>().len(), owners.len());
            for (owner, file) in owners.iter().zip(&files) {
                assert!(held.iter().all(|(other, its)| (other == owner) == its.eq_ignore_ascii_case(file)));
            }
            held = owners.into_iter().zip(files).collect();
        }
    }
}
