/** Spiking networks whose synapses are drawn from a seed on every use, and never stored. */
package dev.corten.events;
