use std::process::ExitCode;

// Page faults cost more than decoding does, and mimalloc keeps freed memory for the next batch.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    nybble_codecs::Input::allow_mapping();
    nybble_loader::run(std::env::args_os())
}
