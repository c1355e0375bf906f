//! What went wrong with a request, in words that are safe to show.

use std::error::Error;
use std::io::{self, ErrorKind};

use object_store::client::{HttpError, HttpErrorKind};

fn causes<'a>(error: &'a object_store::Error) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error as &dyn Error), |error| (*error).source())
}

fn transport(error: &object_store::Error) -> Option<&HttpError> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// `object_store` retries a failure to connect by itself, but not every connection that is cut midway.
pub(super) fn is_cut(error: &object_store::Error) -> bool {
    transport(error).is_some_and(|it| !matches!(it.kind(), HttpErrorKind::Connect | HttpErrorKind::InvalidRequest))
}

/// A request's URL can hold a signature, and a refusal's body the token that was sent. Neither is kept.
pub(super) fn reason(error: &object_store::Error) -> String {
    let text = error.to_string();
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next()?.trim());
    if let Some(code) = element("Code") {
        return format!("{code}: {}", element("Message").unwrap_or_default().trim_end_matches('.'));
    }
    let deepest = causes(error).last().map(|cause| cause.to_string()).unwrap_or_default();
    let words = deepest.lines().next().unwrap_or_default().split(' ');
    let safe = words.map(|word| word.split('?').next().unwrap_or_default()).collect::<Vec<_>>().join(" ");
    let safe = safe.trim_end_matches([':', ' ']);
    if transport(error).is_some() { format!("the store cannot be reached: {safe}") } else { safe.to_owned() }
}

pub(super) fn to_io(error: object_store::Error) -> io::Error {
    use object_store::Error::{AlreadyExists, NotFound, PermissionDenied, Precondition, Unauthenticated};
    match error {
        NotFound { .. }
            if ["NoSuchBucket", "ContainerNotFound"].iter().any(|code| reason(&error).starts_with(code)) =>
        {
            io::Error::other("there is no such bucket or container")
        }
        NotFound { .. } => io::Error::new(ErrorKind::NotFound, "there is no such object"),
        AlreadyExists { .. } => ErrorKind::AlreadyExists.into(),
        Precondition { .. } => ErrorKind::StaleNetworkFileHandle.into(),
        PermissionDenied { .. } | Unauthenticated { .. } => {
            let why = format!("the store refuses ({}); check the keys, and what they may do", reason(&error));
            io::Error::new(ErrorKind::PermissionDenied, why)
        }
        _ => io::Error::other(reason(&error)),
    }
}
