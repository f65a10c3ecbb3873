source: digit_scenes
instances: false
