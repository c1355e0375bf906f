//! T-SQL in steps and in `query`.
