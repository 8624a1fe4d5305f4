//! Whose campaign a name means, and which farm is asked.
