# gearwatch run agent.yaml
# Paths are relative to this file. Commented keys are optional, and the limits and delays shown are
# the defaults. The pages named here are in gearwatch's repository.
device: line3
state_dir: state                 # baselines, findings and the outbox
# outbox_mb: 500                 # default: a week of telemetry
# runtime: auto                  # or tensorrt, cuda or cpu
# captures:                      # the signal around each new warning or alarm
#   before_s: 3
#   after_s: 2
#   store_mb: 200
#   routine_every_s: 86400       # a capture of normal running this often; 0 for none
# updates:
#   trusted_keys: [plant.pub]    # without a key, every update is refused
#   groups: [hall2]
#   probation_s: 600
#   probation_windows: 30

mqtt:
  url: mqtt://127.0.0.1:1883     # mqtts:// verifies the broker's certificate
  # protocol: auto               # or 5, or 3.1.1
  # username: line3
  # password_file: mqtt.password # or password_env: MQTT_PASSWORD
  # ca_file: plant-ca.pem
  # cert_file: line3.pem
  # key_file: line3.key
  # keepalive_s: 15

assets:
  gearbox1:
    source:
      # For a sensor, replace the two lines below; docs/sources.md has all types and keys.
      # {type: serial, port: /dev/ttyACM0}       {type: tcp, host: 192.0.2.7, port: 5025}
      # {type: iio, device: adxl355}             {type: audio, device: 333D01}
      type: simulated
      faults: [{fault: outer_race, component: input.drive_end, start_s: 60, grow_s: 300}]
    rpm: 1780                    # of the first shaft; or, where it varies,  rpm_range: [600, 1800]
    drivetrain:                  # or just:  bearing: "6205"
      - {shaft: input, bearings: {drive_end: "6205", far_end: "6204"}}
      - {shaft: output, from: input, teeth: "32:80", bearings: {load_side: "6207"}}
    # line_hz: 50                # the mains; docs/machines.md has poles, belts, vanes and pistons
    # catalogue: bearings.yaml   # your own bearings
    # points: {motor: {channels: {horizontal: 0}, near: [input.drive_end]}}
    # model: site.gwm            # left out: the built-in model
    # machine_class: gear_vr5    # applies ISO 20816 velocity zones
    # tachometer: {channel: 3, pulses_per_turn: 1}
    # snapshot_every_s: 600      # one snapshot this often, instead of all the time
    # trigger: {channel: 0, level: 0.5}   # or one window per stroke
    # rpm_topic: plc/line3/speed # or {topic: plc/line3, field: drive.hz, scale: 29.6}
    # load_topic: plc/line3/load # in percent; or a fixed  load_pct: 80
    # topic_timeout_s: 60        # after this long without a value, the feed has failed
    # telemetry_every_s: 1
    limits:
      change_db: 2.5             # one band that rises by twice this is a notice
      level_change_db: 4.5       # a mean rise of all bands by this is a warning
      line_rise_db: 7            # a shaft's or gear's tones that rise by this are a warning
      drift_db: 3                # how far the normal may follow warm-up and the seasons
      alarm_rise_db: 16          # a rise of the overall level by this is an alarm
      alarm_fault_rise_db: 6     # this rise is enough if a bearing or a tooth is the cause
      alarm_surge_db: 3.5        # a fast rise of all bands by this can be an alarm
      failed_rise_db: 20         # the mean rise of all bands at which health is 0
      stopped_drop_db: 18        # this far under its usual level, the machine has stopped
      stopped_below_rpm: 1
      warning_kurtosis: 9
      alarm_tone_mm_s: 18        # a shaft fault's tones are an alarm at this velocity
      acceleration_zones_g: [2.5, 5]   # the RMS levels of a warning and of an alarm
      # velocity_band_hz: [10, 1000]
      # velocity_zones_mm_s: [2.3, 4.5, 7.1]
    delays:
      raise_windows: 3           # a finding must show in this many of the last 5 windows
      change_windows: 5          # a change from the baseline, in this many of the last 9
      change_s: 30               # and it must last this long
      clear_windows: 20          # a finding ends after this many windows without it
      settling_s: 60             # how long a start or a change of speed may go unjudged
      learning_s: 600            # the baseline takes this much running,
      learning_windows: 30       # and at least this many windows
