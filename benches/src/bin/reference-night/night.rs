//! The night's files, and the totals that they must come to, added up as the rows are made.

use std::fs;
use std::path::Path;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeEncrypt, KeyIvInit};
use fastrand::Rng;

use crate::record::Records;
use crate::{Result, pipeline};

pub const TABLES: usize = 30;
pub const LOOKUP_ROWS: [u64; 10] = [100, 300, 1_000, 3_000, 10_000, 30_000, 100_000, 200_000, 500_000, 1_000_000];
const FILES_PER_TABLE: u64 = 10;
const LEGACY_KEY: [u8; 32] = [7; 32];

/// The lookup tables of a table's two codes. Only the first ten tables look up their second, which makes forty.
pub fn lookups_of(table: usize) -> [Option<usize>; 2] {
    [Some(table % LOOKUP_ROWS.len()), (table < 10).then(|| LOOKUP_ROWS.len() - 1 - table)]
}

/// Whether its records end in a card number, encrypted elsewhere.
pub fn has_cards(table: usize) -> bool {
    table == 0
}

fn code(number: u64) -> String {
    format!("K{number:09}")
}

fn id_of(code: u64) -> u64 {
    3 * code + 7
}

#[derive(Default)]
struct Totals {
    rows: u64,
    cents: i64,
    ids: [u64; 2],
    cards: u64,
}

/// nybble refuses a key file that others can read.
fn write_key(path: &Path, key: &str) -> std::io::Result<()> {
    fs::write(path, key)?;
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    Ok(())
}

/// Also writes `totals.csv`, the rows that `totals.sql` must give.
pub fn generate(folder: &Path, rows_per_file: u64) -> Result<()> {
    fs::create_dir_all(folder.join("inbox"))?;
    pipeline::write(folder)?;
    write_key(&folder.join("legacy.key"), &LEGACY_KEY.map(|byte| format!("{byte:02x}")).concat())?;
    write_key(&folder.join("pii.key"), &"5a".repeat(32))?;
    for (lookup, rows) in LOOKUP_ROWS.into_iter().enumerate() {
        let mut records = Records::default();
        for number in 0..rows {
            records.text(&format!("{}{:09}NAME {number}", code(number), id_of(number)), 10 + 9 + 30);
        }
        fs::write(folder.join(format!("inbox/LOOKUP{lookup}")), records.0)?;
    }

    let mut lines = String::new();
    for table in 0..TABLES {
        let (mut random, mut totals) = (Rng::with_seed(table as u64), Totals::default());
        for file in 0..FILES_PER_TABLE {
            let mut records = Records::default();
            (0..rows_per_file).for_each(|_| totals.add_record(table, &mut random, &mut records));
            fs::write(folder.join(format!("inbox/T{table}.{file}")), records.0)?;
        }
        let Totals { rows, cents, ids: [first, second], cards } = totals;
        lines += &format!("{table},{rows},{cents},{first},{second},{cards}\n");
    }
    Ok(fs::write(folder.join("totals.csv"), lines)?)
}

impl Totals {
    fn add_record(&mut self, table: usize, random: &mut Rng, records: &mut Records) {
        self.rows += 1;
        records.text(&format!("{:010}", self.rows), 10);
        for (lookup, ids) in lookups_of(table).into_iter().zip(&mut self.ids) {
            // One code in a hundred is not in its lookup table.
            let known = lookup.map_or(0, |lookup| LOOKUP_ROWS[lookup]);
            let number = random.u64(..=known + known / 100);
            *ids += if number < known { id_of(number) } else { 0 };
            records.text(&code(number), 10);
        }
        let cents = random.i64(-100_000..10_000_000);
        self.cents += cents;
        records.packed(cents);
        records.text(&format!("2026{:02}{:02}ORDER {}", random.u8(1..=12), random.u8(1..=28), random.u32(..)), 8 + 36);
        if has_cards(table) {
            let (card, iv) = (random.u64(..1_000_000_000_000), random.u128(..).to_le_bytes());
            self.cards += card;
            records.0.extend(iv);
            let cipher = cbc::Encryptor::<aes::Aes256>::new(&LEGACY_KEY.into(), &iv.into());
            records.0.extend(cipher.encrypt_padded_vec::<Pkcs7>(format!("{card:012}").as_bytes()));
        }
    }
}
