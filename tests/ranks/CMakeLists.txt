# Jobs of several processes, under real launchers.
