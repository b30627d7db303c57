"""Contacts from alignments: couplings, rebalancing and evaluation."""
