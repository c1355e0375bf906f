//! The library through its public interface. It is one test program because each costs a link.

mod code_pages;
mod copybooks;
mod db2;
mod directives;
mod encoding;
mod framing;
mod inspecting;
mod other_framings;
mod pli;
mod property;
mod round_trip;
mod shapes;
mod splits;
mod support;
mod tables;
mod values;
mod wrappers;
mod writing;
