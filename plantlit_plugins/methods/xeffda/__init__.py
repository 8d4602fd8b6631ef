"""XEffDa, for sugarcane leaf diseases: Ma, Chen and Wang, 2025, doi:10.12133/j.smartag.SA202411026."""
