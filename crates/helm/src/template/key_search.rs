//! RSA keys for certificates, which take longer to find than all the rest of a render.
//!
//! How long is a matter of luck, and a CA's key is nearly always followed by another. So two searches
//! run side by side: the first to end is used, and the other is kept for the next certificate, which
//! may be another release's.

use std::{
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::Mutex;
use rcgen::{Error, KeyPair, PKCS_RSA_SHA256, RsaKeySize};

type Spare = mpsc::Receiver<Result<KeyPair, Error>>;

/// Clones share their spare keys. Each key is given out once.
#[derive(Clone, Default)]
pub struct KeySearch(Arc<Mutex<Vec<Spare>>>);

impl KeySearch {
    /// A new key of 2048 bits.
    pub(super) fn next(&self) -> Result<KeyPair, Error> {
        let spare = self.0.lock().pop();
        if let Some(Ok(spare)) = spare.map(|spare| spare.recv()) {
            return spare;
        }
        let (sender, found) = mpsc::channel();
        for sender in [sender.clone(), sender] {
            // If no thread can be had, the search is made on this one.
            let searcher = thread::Builder::new();
            searcher.spawn(move || drop(sender.send(search()))).ok();
        }
        let first = found.recv();
        self.0.lock().push(found);
        first.unwrap_or_else(|_| search())
    }
}

fn search() -> Result<KeyPair, Error> {
    KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_given_twice() {
        let search = KeySearch::default();
        let keys: std::collections::HashSet<_> = (0..3)
            .map(|_| search.clone().next().unwrap().serialize_der())
            .collect();
        assert_eq!(keys.len(), 3);
        assert_eq!(search.0.lock().len(), 1, "four searches for three keys");
    }
}
