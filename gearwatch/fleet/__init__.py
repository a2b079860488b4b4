"""Following devices from nothing but their MQTT messages."""
