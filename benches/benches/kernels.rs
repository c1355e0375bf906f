//! Each kernel at each level that this CPU has, on one thread, beside a plain copy of the same bytes.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use nybble_codecs::{Copybook, Decoder, Encoder, Input, ReadOptions, Simd};

const BYTES: usize = 32 << 20;
/// Each record is sixteen of one field, whose name decides what is generated for it.
const FIELDS: [(&str, &str); 7] = [
    ("text", "DESCRIPTION PIC X(30)"),
    ("long text", "DESCRIPTION PIC X(200)"),
    ("zoned", "AMOUNT PIC S9(7)V99"),
    ("long zoned", "AMOUNT PIC S9(23)V99"),
    ("packed", "AMOUNT PIC S9(11)V99 COMP-3"),
    ("long packed", "AMOUNT PIC S9(29)V99 COMP-3"),
    ("binary", "AMOUNT PIC S9(9) COMP"),
];

fn kernels(criterion: &mut Criterion) {
    rayon::ThreadPoolBuilder::new().num_threads(1).build_global().unwrap();
    let options = ReadOptions::default();
    for (name, field) in FIELDS {
        let copybook = Copybook::parse(&format!("01 R. 05 {field} OCCURS 16."), &options).unwrap();
        let (mut file, rows) = (Vec::new(), BYTES / copybook.record_length());
        Encoder::new(&copybook, &options).unwrap().generate(rows as u64, 1, &mut file, name).unwrap();

        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(file.len() as u64)).sample_size(20);
        let mut copy = file.clone();
        group.bench_function("memcpy", |bencher| bencher.iter(|| black_box(&mut copy).copy_from_slice(&file)));
        let input = Input::from_bytes(name, file);
        for level in Simd::available() {
            let decoder = Decoder::new(&copybook, &options).unwrap().with_simd(level).unwrap();
            let decode = || decoder.read([input.clone()]).for_each(|event| _ = black_box(event.unwrap()));
            group.bench_function(level.to_string(), |bencher| bencher.iter(decode));
        }
        group.finish();
    }
}

// The binary's allocator, since page faults cost more than decoding does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

criterion_group!(benches, kernels);
criterion_main!(benches);
