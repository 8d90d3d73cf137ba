//! Which version to take, given `version` and what is installed.

use std::sync::Arc;

use super::{Error, Request, request::given};
use crate::{
    chart::Chart,
    version::{Constraint, Version},
};

#[derive(Debug, Clone)]
pub struct Fetched {
    pub chart: Arc<Chart>,
    /// `sha256:…` of the archive, wherever it came from, or of a folder's files.
    pub digest: String,
    /// What is odd about the source, but does not stop Helm either.
    pub warning: Option<String>,
}

pub(super) struct Wanted {
    /// `version`, as written and as a range.
    asked: Option<(String, Constraint)>,
    /// The installed version, if it fits.
    kept: Option<Version>,
    devel: bool,
}

impl Wanted {
    pub fn of(request: &Request) -> Result<Self, Error> {
        let problem =
            "must be a version such as 1.17.5, or a range such as ~1.17 or \">=1.16 <1.18\"";
        let asked = given(request.version.as_ref())
            .map(|text| {
                text.parse::<Constraint>()
                    .map(|range| (text.to_owned(), range))
            })
            .transpose()
            .map_err(|_| Error::Argument {
                argument: "version",
                problem,
            })?;
        let installed = given(request.installed.as_ref()).and_then(|text| text.parse().ok());
        let kept = installed.filter(|installed| {
            // A full version is no range: `1.0.0+b` replaces `1.0.0+a`, although they compare equal.
            asked
                .as_ref()
                .is_none_or(|(text, range)| range.allows(installed) && !is_full(text))
        });
        Ok(Self {
            asked,
            kept,
            devel: request.devel,
        })
    }

    pub fn asked(&self) -> Option<&str> {
        self.asked.as_ref().map(|(text, _)| text.as_str())
    }

    /// Whether this is the very text of `version`, or of the version to keep.
    pub fn names(&self, version: &str) -> bool {
        self.asked() == Some(version)
            || self
                .kept
                .as_ref()
                .is_some_and(|kept| kept.original == version)
    }

    /// Passes a chart that there was no choice about, unless `version` rules it out.
    pub fn admit(&self, fetched: Fetched) -> Result<Fetched, Error> {
        let found = &fetched.chart.metadata.version;
        match &self.asked {
            Some((text, range)) if !found.parse().is_ok_and(|found| range.allows(&found)) => {
                Err(Error::OtherVersion {
                    wanted: text.clone(),
                    found: found.clone(),
                })
            }
            _ => Ok(fetched),
        }
    }

    /// The installed version; or else the one spelled exactly as asked; or else the newest that fits.
    pub fn choose<'a, T>(
        &self,
        name: &str,
        offers: &'a [T],
        version: impl Fn(&T) -> &Version,
    ) -> Result<&'a T, Error> {
        let mut offers: Vec<&T> = offers.iter().collect();
        offers.sort_by(|a, b| version(b).cmp(version(a)));
        let find = |fits: &dyn Fn(&Version) -> bool| {
            offers.iter().copied().find(|offer| fits(version(offer)))
        };
        let chosen = match (&self.kept, &self.asked) {
            (Some(kept), _) => {
                find(&|v| v.original == kept.original).or_else(|| find(&|v| v == kept))
            }
            (None, Some((text, range))) => {
                find(&|v| v.original == *text).or_else(|| find(&|v| range.allows(v)))
            }
            (None, None) => find(&|v| self.devel || v.pre.is_empty()),
        };
        chosen.ok_or_else(|| {
            let newest: Vec<&str> = offers
                .iter()
                .take(5)
                .map(|offer| &*version(offer).original)
                .collect();
            let newest = if newest.is_empty() {
                "none".into()
            } else {
                newest.join(", ")
            };
            let name = name.into();
            match (&self.kept, self.asked()) {
                // Moving a cluster's network to another version is for the user to ask.
                (Some(kept), _) => Error::InstalledIsGone {
                    name,
                    version: kept.original.clone(),
                    newest,
                },
                (None, Some(text)) => Error::NoSuchVersion {
                    name,
                    wanted: format!("{text:?}"),
                    newest,
                },
                (None, None) => Error::NoSuchVersion {
                    name,
                    wanted: "the default, which leaves pre-releases out".into(),
                    newest,
                },
            }
        })
    }
}

/// Whether this is a version with all three of its numbers.
pub(super) fn is_full(text: &str) -> bool {
    text.parse::<Version>().is_ok()
        && text
            .split(['-', '+'])
            .next()
            .is_some_and(|core| core.split('.').count() == 3)
}
