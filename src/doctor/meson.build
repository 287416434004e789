doctor_sources = files('excerpt.c', 'frozen.c', 'layers.c', 'origins.c', 'timesheet.c')
