//! What the clients of the registry and of the identity provider share.

use std::error::Error;

/// The outer errors only say that a request failed, and to which URL, secrets included.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
