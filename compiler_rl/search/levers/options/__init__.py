"""The lever of whole-build options."""
