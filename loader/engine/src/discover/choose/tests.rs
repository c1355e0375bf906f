//! Actions of files, from nothing but names, contents and a ledger.

use super::*;

/// `NAME=content`, where content `?` is unready and `-` is empty.
fn found(text: &str, sequence: Option<&Sequence>) -> InboxFile {
    let (name, content) = text.split_once('=').unwrap();
    InboxFile {
        hash: content.into(),
        bytes: u64::from(content != "-"),
        unready: (content == "?").then(String::new),
        position: sequence.map(|sequence| sequence.find(name).unwrap()),
        ..InboxFile::named(name.into(), name.into())
    }
}

/// The actions of the files in `inbox`, after those in `loaded` were loaded one by one.
fn actions(rules: &Rules, loaded: &str, inbox: &str) -> String {
    let entry = |(text, id)| {
        let (file, mut entry) = (found(text, rules.sequence), LedgerEntry::default());
        (entry.id, entry.run, entry.name, entry.hash, entry.bytes) = (id, Some(id), file.name, file.hash, file.bytes);
        (entry.sequence, entry.revision) =
            (file.position.map(|at| at.value), file.position.map_or(0, |at| at.revision));
        entry
    };
    let ledger: Vec<_> = loaded.split_whitespace().zip(1..).map(entry).collect();
    let files = inbox.split_whitespace().map(|text| found(text, rules.sequence)).collect();
    let choices = choose(rules, files, &ledger.iter().collect::<Vec<_>>(), &mut (ledger.len() as u64 + 1));
    let word = |choice: &Choice| {
        let action = match &choice.action {
            FileAction::Load { supersedes, .. } if supersedes.is_empty() => "load".into(),
            FileAction::Load { supersedes, .. } => format!("supersede{supersedes:?}"),
            other => format!("{other:?}").split(|c: char| !c.is_alphabetic()).next().unwrap().to_lowercase(),
        };
        format!("{}:{action}", choice.file.name)
    };
    choices.iter().map(word).collect::<Vec<_>>().join(" ")
}

fn append<'a>() -> Rules<'a> {
    Rules { append: Some("t".into()), ..Rules::default() }
}

#[test]
fn numbers_in_names_count_as_numbers_and_an_unready_file_holds_back_later_ones() {
    assert_eq!(actions(&append(), "", "S10=c S9=b S08=a"), "S08:load S9:load S10:load");
    assert_eq!(actions(&append(), "S4=d", "S1=a S2=? S3=c S4=d"), "S1:load S2:unready S3:heldback S4:loaded");
}

#[test]
fn old_content_is_skipped_unless_other_files_came_between() {
    assert_eq!(actions(&append(), "A=a", "B=a C=c D=c"), "B:duplicate C:load D:duplicate");
    assert_eq!(actions(&append(), "A=a B=b", "C=a D=d"), "C:refused D:heldback");
    assert_eq!(actions(&Rules { identity: Some(Identity::Content), ..append() }, "A=a B=b", "C=a"), "C:duplicate");
    assert_eq!(actions(&Rules { identity: Some(Identity::Name), ..append() }, "A=a B=b", "A=a C=a"), "A:loaded C:load");
    assert_eq!(actions(&append(), "A=- B=b", "C=-"), "C:load");
}

#[test]
fn an_old_name_with_new_content_needs_a_key_only_where_it_matters() {
    assert_eq!(actions(&append(), "A=a", "A=b"), "A:refused");
    assert_eq!(actions(&Rules { on_resend: Some(OnResend::New), ..append() }, "A=a", "A=b"), "A:load");
    assert_eq!(actions(&Rules { on_resend: Some(OnResend::Supersede), ..append() }, "A=a", "A=b"), "A:supersede[1]");
    assert_eq!(actions(&Rules { upsert: Some("t".into()), ..Rules::default() }, "A=a", "A=b"), "A:load");
}

#[test]
fn a_sequence_refuses_gaps_and_late_files() {
    let numbers = Sequence::of_kind(Kind::Number);
    let rules = Rules { sequence: Some(&numbers), ..append() };
    assert_eq!(actions(&rules, "S1=a", "S2=b S4=d S5=e"), "S2:load S4:refused S5:heldback");
    assert_eq!(actions(&Rules { allow_gap: true, ..rules.clone() }, "S1=a", "S4=d"), "S4:load");
    assert_eq!(actions(&rules, "S1=a S3=c", "S2=b"), "S2:refused");
    let tolerant = Rules { allow_late: true, ..rules };
    assert_eq!(actions(&tolerant, "S1=a S3=c", "S2=b"), "S2:load");
    assert_eq!(actions(&Rules { upsert: Some("t".into()), ..tolerant }, "S1=a S3=c", "S2=b"), "S2:refused");
}

#[test]
fn generations_wrap_and_a_later_version_resends() {
    let generations = Sequence::of_kind(Kind::Generation);
    let rules = Rules { sequence: Some(&generations), on_resend: Some(OnResend::Supersede), ..append() };
    assert_eq!(actions(&rules, "G9998V00=a", "G0001V00=c G9999V00=b"), "G9999V00:load G0001V00:load");
    assert_eq!(actions(&rules, "G0007V00=a", "G0007V01=b"), "G0007V01:supersede[1]");
    assert_eq!(actions(&rules, "", "G0007V00=a G0007V01=b"), "G0007V00:passedover G0007V01:load");
    assert_eq!(actions(&rules, "G0007V01=b", "G0007V00=a"), "G0007V00:passedover");
    assert_eq!(
        actions(&rules, "A.G0007V00=a", "B.G0007V00=b C.G0007V00=c"),
        "B.G0007V00:passedover C.G0007V00:supersede[1]"
    );
}

#[test]
fn the_whole_truth_is_staged_again_and_a_history_catches_up() {
    let latest = Rules { delivery: Delivery::Latest, ..Rules::default() };
    assert_eq!(actions(&latest, "A=a", "A=a"), "A:restage");
    assert_eq!(actions(&latest, "A=a", "A=a B=b C=c D=?"), "A:loaded B:passedover C:load D:unready");
    assert_eq!(actions(&latest, "A=a B=b", "C=a"), "C:load");
    assert_eq!(
        actions(&Rules { history: Some("t".into()), needs_every_snapshot: true, ..latest }, "A=a", "A=a B=b C=c"),
        "A:loaded B:load C:load"
    );
    let all = Rules { delivery: Delivery::All, ..Rules::default() };
    assert_eq!(actions(&all, "A=a", "A=a B=b C=b"), "A:restage B:load C:duplicate");
    assert_eq!(actions(&all, "A=a", "A=a B=?"), "A:heldback B:unready");
}
