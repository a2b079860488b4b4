"""The waveforms around warnings and alarms: cutting, keeping and sending them."""
