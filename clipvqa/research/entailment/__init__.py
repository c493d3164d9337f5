"""Cross-modal entailment (Song et al. 2022): learned on premises of one modality, applied to the other."""
