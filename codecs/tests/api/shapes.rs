//! Rows in the shape of their copybook.

use nybble_codecs::{Event, OutputFormat, Shape, Writer};
use serde_json::{Value, json};

use crate::support::Layout;

const CUSTOMER: &str = "01 CUSTOMER. 05 KIND PIC X.
    05 HOME. 10 CITY PIC X(4).
    05 FILLER. 10 WORK. 15 CITY PIC X(4).
    05 PERSON. 10 AGE PIC 99.
    05 FIRM REDEFINES PERSON. 10 FORM PIC XX.
    05 PHONES OCCURS 2. 10 NUMBER-OF. 15 AREA-CODE PIC X(2).";

fn shaped(shape: Value) -> String {
    let options = json!({ "encoding": "ascii", "occurs": "list", "when": ["PERSON:KIND=P", "FIRM:KIND=F"] });
    let layout = Layout::new(CUSTOMER, options);
    let reshaper = layout.decoder().unwrap().reshaper(0, serde_json::from_value::<Shape>(shape).unwrap()).unwrap();
    let Event::Batch(batch) = layout.events(b"P AB CD  42 1 2").unwrap().remove(0) else { panic!("no rows") };
    let (rows, mut text) = (reshaper.apply(&batch.rows).unwrap(), Vec::new());
    let mut writer = Writer::new(OutputFormat::JsonLines, &rows.schema(), &mut text, "out").unwrap();
    writer.write(&rows).and_then(|()| writer.finish()).unwrap();
    String::from_utf8(text).unwrap().trim_end().replace('"', "'")
}

#[test]
fn groups_become_structs_and_an_alternative_that_was_not_chosen_is_null() {
    assert_eq!(
        shaped(json!({ "structs": true })),
        "{'kind':'P','home':{'city':' AB'},'work':{'city':'CD'},'person':{'age':42},'firm':null,\
         'phones':[{'number_of':{'area_code':' 1'}},{'number_of':{'area_code':' 2'}}]}"
    );
}

#[test]
fn names_and_spaces_can_be_as_cobrix_has_them() {
    assert_eq!(
        shaped(
            json!({ "structs": true, "keeps_root": true, "capitals": true, "trims_start": true, "keeps_padding": true })
        ),
        "{'CUSTOMER':{'KIND':'P','HOME':{'CITY':'AB '},'WORK':{'CITY':'CD  '},'PERSON':{'AGE':42},'FIRM':null,\
         'PHONES':[{'NUMBER_OF':{'AREA_CODE':'1'}},{'NUMBER_OF':{'AREA_CODE':'2'}}]}}"
    );
}
