//! Our rendering against the real `helm template`.

mod compare;
mod corpus;
mod helm;
