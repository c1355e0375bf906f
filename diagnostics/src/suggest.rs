//! Did you mean.

fn likeness(name: &str, other: &str) -> f64 {
    strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase())
}

fn edits(name: &str, other: &str) -> usize {
    strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase())
}

/// The one of `known` that is most like `name`, ignoring case.
pub fn nearest<T: AsRef<str>>(name: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    known.into_iter().max_by(|a, b| likeness(name, a.as_ref()).total_cmp(&likeness(name, b.as_ref())))
}

/// The one of `known` that `name` could be a slip for: a third of its letters may be wrong, or its end be missing.
pub fn similar<T: AsRef<str>>(name: &str, known: impl IntoIterator<Item = T>) -> Option<T> {
    let is_close =
        |other: &T| edits(name, other.as_ref()) <= (name.len() + 1) / 3 || likeness(name, other.as_ref()) > 0.9;
    known.into_iter().filter(is_close).min_by_key(|other| edits(name, other.as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_likely_slip_is_similar() {
        let known = ["amount", "store_code", "dbo.sales"];
        assert_eq!(similar("AMUONT", known), Some("amount"));
        assert_eq!(similar("store_c", known), Some("store_code"));
        assert_eq!(similar("region", known), None);
        assert_eq!(nearest("s", ["x", "sales"]), Some("sales"));
    }
}
