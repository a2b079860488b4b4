"""The waveforms of warnings, alarms and each day: cutting, keeping and sending them."""
