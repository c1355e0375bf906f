//! What a copybook's names say: which field is a type code, and which alternative a level 88 stands for.

/// Words that tell no alternative from another.
const COMMON: [&str; 9] = ["IS", "IT", "OF", "REC", "RECORD", "TYPE", "DATA", "AREA", "SEGMENT"];

fn words(name: &str) -> Vec<String> {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_uppercase).collect()
}

pub(super) fn suggests_type_code(name: &str) -> bool {
    const SIGNS: [&str; 11] = ["TYPE", "TYP", "KIND", "CODE", "CD", "IND", "FLAG", "SEG", "SEGMENT", "FORMAT", "TAG"];
    words(name).iter().any(|word| SIGNS.contains(&word.as_str()) || word.ends_with("TYPE"))
}

/// The words of each name that not all the others have.
pub(super) fn telling_words(names: &[&str]) -> Vec<Vec<String>> {
    let all: Vec<_> = names.iter().map(|name| words(name)).collect();
    let is_telling = |word: &&String| {
        !COMMON.contains(&word.as_str()) && (all.len() == 1 || !all.iter().all(|other| other.contains(word)))
    };
    all.iter().map(|own| own.iter().filter(is_telling).cloned().collect()).collect()
}

/// The index of the one name that `wanted` is most like. Both are telling words.
pub(super) fn best_match(wanted: &[String], names: &[Vec<String>]) -> Option<usize> {
    // NON-CASH is not CASH.
    let is_negated = |words: &[String]| words.iter().any(|word| ["NOT", "NON", "NO"].contains(&word.as_str()));
    let rank = |name: &Vec<String>| {
        let best = |word: &String| name.iter().map(|other| closeness(word, other)).max().unwrap_or(0);
        let shared: usize = wanted.iter().map(best).sum();
        (shared > 0 && is_negated(wanted) == is_negated(name)).then_some((shared, std::cmp::Reverse(name.len())))
    };
    let top = names.iter().filter_map(rank).max()?;
    let mut best = (0..names.len()).filter(|&at| rank(&names[at]) == Some(top));
    best.next().filter(|_| best.next().is_none())
}

/// 2 for the same word, and 1 for an abbreviation such as CUST or HDR.
fn closeness(one: &str, other: &str) -> usize {
    let (short, long) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    let mut rest = long.chars();
    let has_vowel = short.chars().skip(1).any(|c| "AEIOU".contains(c));
    let is_contraction =
        !has_vowel && short.chars().next() == long.chars().next() && short.chars().all(|c| rest.any(|own| own == c));
    if short == long { 2 } else { usize::from(short.len() >= 3 && (long.starts_with(short) || is_contraction)) }
}
