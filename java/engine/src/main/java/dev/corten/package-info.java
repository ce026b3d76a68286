/** Corten's entry classes. Everything else is used through DJL's own types. */
package dev.corten;
