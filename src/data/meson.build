data_sources = []
data_libraries = []
