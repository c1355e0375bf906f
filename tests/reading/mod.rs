//! Reading and writing mainframe files.
