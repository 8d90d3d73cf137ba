//! RSA keys for certificates, which take longer to find than all the rest of a render.
//!
//! How long is a matter of luck, and a CA's key is nearly always followed by another. So two searches
//! run side by side: the first to end is used, and the other is kept for the next certificate.

use std::{sync::mpsc, thread};

use rcgen::{Error, KeyPair, PKCS_RSA_SHA256, RsaKeySize};

#[derive(Default)]
pub struct KeySearch {
    spare: Option<mpsc::Receiver<Result<KeyPair, Error>>>,
}

impl KeySearch {
    /// A new key of 2048 bits.
    pub fn next(&mut self) -> Result<KeyPair, Error> {
        if let Some(Ok(spare)) = self.spare.take().map(|spare| spare.recv()) {
            return spare;
        }
        let (sender, found) = mpsc::channel();
        for sender in [sender.clone(), sender] {
            // If no thread can be had, the search is made on this one.
            let searcher = thread::Builder::new();
            searcher.spawn(move || drop(sender.send(search()))).ok();
        }
        self.spare.insert(found).recv().unwrap_or_else(|_| search())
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
        let mut search = KeySearch::default();
        let keys: std::collections::HashSet<_> = (0..3)
            .map(|_| search.next().unwrap().serialize_der())
            .collect();
        assert_eq!(keys.len(), 3);
    }
}
